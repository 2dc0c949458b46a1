package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// eventsAfter keeps a pod that starts in the usual time from costing a watch of its own.
const eventsAfter = 3500 * time.Millisecond

// events are the kubelet's words about a pod. They explain, but never decide:
// the kubelet drops some, and the old Role cannot read them.
type events struct {
	once sync.Once
	mu   sync.Mutex
	list []*corev1.Event
}

// watchEvents starts to collect the pod's events, unless it has already.
func (p *Pod) watchEvents() {
	p.events.once.Do(func() {
		if !p.engine.permissions.lacks(watchEvents, p.plan.Pod.Namespace) {
			p.spawn(p.collectEvents)
		}
	})
}

func (p *Pod) collectEvents(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	namespace := p.plan.Pod.Namespace
	client := p.engine.core.Events(namespace)
	source := persistentSource(metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(p.look().UID)},
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		}, client.Watch)
	watcher := cache.NewSharedInformer(source, &corev1.Event{}, 0)
	// These calls fail only on an informer that has started.
	_ = watcher.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if p.engine.permissions.note(watchEvents, namespace, err); p.engine.permissions.lacks(watchEvents, namespace) {
			stop()
		}
	})
	_, _ = watcher.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		if event, ok := object.(*corev1.Event); ok && !p.aboutOwnSecret(event) {
			p.events.add(event)
			p.change(func(*view) {})
		}
	}})
	watcher.RunWithContext(ctx)
}

// The pod's own Secrets are missing for a moment by design.
func (p *Pod) aboutOwnSecret(event *corev1.Event) bool {
	return strings.Contains(event.Message, `secret "`+p.plan.Pod.Name)
}

func (e *events) add(event *corev1.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.list = append(e.list, event)
	// The kubelet ends an event's name with the time in nanoseconds.
	slices.SortStableFunc(e.list, func(a, b *corev1.Event) int { return strings.Compare(a.Name, b.Name) })
}

// latest gives the kubelet's last event if it is a warning or a pull, which
// is then what the pod waits for.
func (e *events) latest() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, event := range slices.Backward(e.list) {
		switch {
		case event.Source.Component != "kubelet":
		case event.Type == corev1.EventTypeWarning, event.Reason == "Pulling":
			return event.Message
		default:
			return ""
		}
	}
	return ""
}

// failureOf gives the kubelet's first words on why a container did not start.
func (e *events) failureOf(container string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, event := range e.list {
		if event.Type == corev1.EventTypeWarning && event.Reason != "Unhealthy" && event.InvolvedObject.FieldPath == "spec.containers{"+container+"}" {
			return event.Message
		}
	}
	return ""
}
