package kube

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// OwnObjects selects what this kind of runner has made.
const OwnObjects = plan.LabelManagedBy + "=" + plan.ManagedBy

// Object is a pointer to a Kubernetes object.
type Object interface {
	runtime.Object
	metav1.Object
}

// Source is the part of a typed client that an informer needs.
type Source[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Informer keeps watching the objects of one kind that a filter selects.
type Informer[T Object] struct {
	informer cache.SharedInformer
	refused  chan struct{} // closed once a listing has been refused
	err      error
}

// Inform runs an informer until ctx ends. It retries transient errors by itself,
// because client-go's own pauses grow to half a minute.
func Inform[T Object, List runtime.Object](ctx context.Context, kind T, source Source[List], filter metav1.ListOptions) *Informer[T] {
	i := &Informer[T]{refused: make(chan struct{})}
	i.informer = cache.NewSharedInformer(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector, options.FieldSelector = filter.LabelSelector, filter.FieldSelector
			return Read(ctx, func(ctx context.Context) (List, error) { return source.List(ctx, options) })
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = filter.LabelSelector, filter.FieldSelector
			// The watch outlives its request, so it cannot have that request's deadline.
			return Read(ctx, func(context.Context) (watch.Interface, error) { return source.Watch(ctx, options) })
		},
	}, plainListing{}), kind, 0)
	// These calls fail only on an informer that has started.
	_ = i.informer.SetTransform(func(object any) (any, error) {
		if object, ok := object.(T); ok {
			object.SetManagedFields(nil)
		}
		return object, nil
	})
	var once sync.Once
	_ = i.informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { once.Do(func() { i.err = err; close(i.refused) }) })
	go i.informer.RunWithContext(ctx)
	return i
}

// plainListing turns off the streamed first listing, which waits for a
// bookmark from etcd, and so can take seconds.
type plainListing struct{}

func (plainListing) IsWatchListSemanticsUnSupported() bool { return true }

// Synced waits until the informer has listed once. After an error it keeps trying.
func (i *Informer[T]) Synced(ctx context.Context) error {
	select {
	case <-i.informer.HasSyncedChecker().Done():
	case <-i.refused:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if i.HasSynced() {
		return nil
	}
	return i.err
}

// HasSynced reports whether the informer has listed once.
func (i *Informer[T]) HasSynced() bool { return i.informer.HasSynced() }

// List gives the objects as they were last seen, which must not be changed.
func (i *Informer[T]) List() (objects []T) {
	for _, object := range i.informer.GetStore().List() {
		objects = append(objects, object.(T))
	}
	return objects
}

// Subscribe calls handle with each object that exists, and with each change, until
// ctx ends. Handle must not change the object. The result waits until it has had the first listing.
func (i *Informer[T]) Subscribe(ctx context.Context, handle func(object T, gone bool)) (delivered func()) {
	call := func(object any, gone bool) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if object, ok := object.(T); ok {
			handle(object, gone)
		}
	}
	registration, err := i.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { call(object, false) },
		UpdateFunc: func(_, object any) { call(object, false) },
		DeleteFunc: func(object any) { call(object, true) },
	})
	if err != nil { // the informer has stopped
		return func() {}
	}
	context.AfterFunc(ctx, func() { _ = i.informer.RemoveEventHandler(registration) })
	return func() { cache.WaitFor(ctx, "", registration.HasSyncedChecker()) }
}
