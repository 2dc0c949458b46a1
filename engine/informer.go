package engine

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
)

const ownObjects = plan.LabelManagedBy + "=" + plan.ManagedBy

// informer watches the runner's pods in one namespace, or in all, for as long
// as anyone listens.
type informer struct {
	pods   cache.SharedInformer
	stop   context.CancelFunc
	failed chan struct{} // closed once the first listing has been refused
	err    error

	mu        sync.Mutex
	listeners map[string]map[*listener]bool // by pod name; "" hears of all
	count     int
}

// listener is told of a pod's new state. It must not block.
type listener func(pod *corev1.Pod, gone bool)

// listen tells hear of the pod with the given name, or of all if it is empty,
// until the function that it returns is called.
func (e *Engine) listen(namespace, name string, hear listener) (*informer, func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.informers[metav1.NamespaceAll] != nil && name != "" {
		namespace = metav1.NamespaceAll
	}
	shared := e.informers[namespace]
	if shared == nil {
		shared = e.newInformer(namespace)
		e.informers[namespace] = shared
	}
	shared.add(name, &hear)
	return shared, sync.OnceFunc(func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if shared.remove(name, &hear) == 0 {
			shared.stop()
			delete(e.informers, namespace)
		}
	})
}

func (e *Engine) newInformer(namespace string) *informer {
	pods := e.core.Pods(namespace)
	source := persistentSource(metav1.ListOptions{LabelSelector: ownObjects},
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return pods.List(ctx, options)
		}, pods.Watch)
	ctx, stop := context.WithCancel(context.Background())
	shared := &informer{
		pods: cache.NewSharedInformer(source, &corev1.Pod{}, 0), stop: stop,
		failed: make(chan struct{}), listeners: map[string]map[*listener]bool{},
	}
	// These calls fail only on an informer that has started.
	_ = shared.pods.SetTransform(withoutManagedFields)
	var once sync.Once
	_ = shared.pods.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		e.log.WithError(err).WithField("namespace", namespace).Debug("the watch of pods ended")
		once.Do(func() { shared.err = err; close(shared.failed) })
	})
	_, _ = shared.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { shared.tell(pod, false) },
		UpdateFunc: func(_, pod any) { shared.tell(pod, false) },
		DeleteFunc: func(pod any) { shared.tell(pod, true) },
	})
	go shared.pods.RunWithContext(ctx)
	return shared
}

// persistentSource rides out an absent API server by itself, as the informer's
// own pauses grow to half a minute.
func persistentSource(filter metav1.ListOptions, list cache.ListWithContextFunc, follow cache.WatchFuncWithContext) cache.ListerWatcher {
	filtered := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = filter.LabelSelector, filter.FieldSelector
		return options
	}
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (items runtime.Object, err error) {
			err = persist(ctx, passing, func(ctx context.Context) error {
				items, err = list(ctx, filtered(options))
				return err
			})
			return items, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (events watch.Interface, err error) {
			// The watch outlives its request, so it cannot have that request's deadline.
			err = persist(ctx, passing, func(context.Context) error {
				events, err = follow(ctx, filtered(options))
				return err
			})
			return events, err
		},
	}, plainListing{})
}

// plainListing turns off the streamed first listing, which waits for a
// bookmark from etcd, and so can take seconds.
type plainListing struct{}

func (plainListing) IsWatchListSemanticsUnSupported() bool { return true }

func withoutManagedFields(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.ManagedFields = nil
	}
	return object, nil
}

// synced waits until the informer has listed the pods once.
func (i *informer) synced(ctx context.Context) error {
	select {
	case <-i.pods.HasSyncedChecker().Done():
	case <-i.failed:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if i.pods.HasSynced() {
		return nil
	}
	return i.err
}

func (i *informer) add(name string, hear *listener) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.listeners[name] == nil {
		i.listeners[name] = map[*listener]bool{}
	}
	i.listeners[name][hear] = true
	i.count++
}

func (i *informer) remove(name string, hear *listener) (left int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.listeners[name], hear)
	if len(i.listeners[name]) == 0 {
		delete(i.listeners, name)
	}
	i.count--
	return i.count
}

func (i *informer) tell(object any, gone bool) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, name := range []string{pod.Name, ""} {
		for hear := range i.listeners[name] {
			(*hear)(pod, gone)
		}
	}
}

func (i *informer) all() (pods []*corev1.Pod) {
	for _, object := range i.pods.GetStore().List() {
		if pod, ok := object.(*corev1.Pod); ok {
			pods = append(pods, pod)
		}
	}
	return pods
}

// Observe tells hear of every change to a pod of this kind of runner in the
// namespace, or in all if it is empty, until ctx ends. Hear must not block, nor
// change the pod. An error means that the pods cannot be listed yet; the watch
// keeps trying.
func (e *Engine) Observe(ctx context.Context, namespace string, hear func(pod *corev1.Pod, gone bool)) error {
	shared, stop := e.listen(namespace, "", hear)
	context.AfterFunc(ctx, stop)
	if err := shared.synced(ctx); err != nil {
		return err
	}
	// Holding the lock keeps a later change from being told before this state.
	shared.mu.Lock()
	defer shared.mu.Unlock()
	for _, pod := range shared.all() {
		hear(pod, false)
	}
	return nil
}
