package engine

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
)

// eventLog has the events about a pod. The kubelet drops some, and the old Role cannot read them, so
// nothing may depend on one. The exceptions only end a wait that would be in vain: for a mount that
// cannot mend (failure.Unmountable), and for a node that is larger than any of an autoscaler's.
type eventLog struct {
	api     podAPI
	watcher *watcher
	spawn   spawner
	once    sync.Once

	mu   sync.Mutex
	list []*corev1.Event
}

// watch starts to collect the events, unless it has already.
func (e *eventLog) watch() {
	if !e.api.lacks(kube.WatchEvents) {
		e.once.Do(func() { e.spawn(e.collect) })
	}
}

func (e *eventLog) collect(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	informer := kube.Inform(ctx, &corev1.Event{}, e.api.client.Core.Events(e.api.namespace), metav1.ListOptions{FieldSelector: e.selector()})
	informer.Subscribe(ctx, e.add)
	e.api.note(kube.WatchEvents, informer.Synced(ctx))
	if !e.api.lacks(kube.WatchEvents) {
		<-ctx.Done()
	}
}

func (e *eventLog) selector() string { return "involvedObject.uid=" + string(e.watcher.view().UID) }

func (e *eventLog) add(event *corev1.Event, gone bool) {
	// By design, the pod's own Secrets are missing for a moment, and its probes fail.
	if gone || event.Reason == "Unhealthy" || strings.Contains(event.Message, `secret "`+e.api.name) {
		return
	}
	defer e.watcher.wake()
	e.mu.Lock()
	defer e.mu.Unlock()
	// The kubelet ends an event's name with the time in nanoseconds.
	if at, known := slices.BinarySearchFunc(e.list, event, func(a, b *corev1.Event) int { return strings.Compare(a.Name, b.Name) }); !known {
		e.list = slices.Insert(e.list, at, event)
	}
}

// latest gives the kubelet's last event if it is a warning or a pull, which
// is then what the pod waits for.
func (e *eventLog) latest() string {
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

func (e *eventLog) hasAny() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.list) > 0
}

// ofAutoscaler gives the last event of the Cluster Autoscaler or Karpenter.
func (e *eventLog) ofAutoscaler() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, event := range slices.Backward(e.list) {
		if from := event.Source.Component; from == "cluster-autoscaler" || from == "karpenter" {
			return event.Message
		}
	}
	return ""
}

// failureOf gives the kubelet's first message on why a container did not start.
func (e *eventLog) failureOf(container string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, event := range e.list {
		if event.Type == corev1.EventTypeWarning && event.InvolvedObject.FieldPath == "spec.containers{"+container+"}" {
			return event.Message
		}
	}
	return ""
}

// eviction asks for the message of the pod's eviction, which is empty if there was none.
func (e *eventLog) eviction(ctx context.Context) (message string, known bool) {
	if e.api.lacks(kube.WatchEvents) {
		return "", false
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	list, err := e.api.client.Core.Events(e.api.namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning," + e.selector()})
	e.api.note(kube.WatchEvents, err)
	if err != nil {
		return "", false
	}
	return evictionAmong(list.Items)
}

// surelyReported is how many warnings about a pod the kubelet sends in any hour, which is how long events are kept.
// It allows a pod 25, and one more every five minutes. The probes of a few plugins use those up.
const surelyReported = 12

// evictionAmong takes a missing event for proof only if the kubelet cannot have dropped it.
func evictionAmong(warnings []corev1.Event) (message string, known bool) {
	var reported int64
	for _, event := range warnings {
		if event.Reason == "Evicted" {
			return event.Message, true
		}
		reported += int64(max(event.Count, 1))
	}
	return "", reported < surelyReported
}

// ofVolumes gives the warning about a volume that still stands, or says that the kubelet has mounted them all.
func (e *eventLog) ofVolumes() (warning string, mounted bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, event := range e.list {
		switch event.Reason {
		case "FailedAttachVolume", "FailedMount":
			warning = event.Message
		case "SuccessfulAttachVolume":
			warning = ""
		case "Pulling", "Pulled", "Created", "Started", "FailedCreatePodSandBox":
			return "", true
		}
	}
	return warning, false
}
