package engine

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// watcher keeps the latest view of a pod, and wakes those who wait for a newer one.
type watcher struct {
	mu     sync.Mutex
	latest view
}

func newWatcher(p *plan.Plan) *watcher {
	return &watcher{latest: view{Pod: failure.Pod{Steps: p.Steps, Sizes: p.Sizes}, changed: make(chan struct{})}}
}

func (w *watcher) view() view {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest
}

// observe takes a state from the informer or from the answer to a request. Either can be the older one.
func (w *watcher) observe(pod *corev1.Pod, gone bool) {
	w.change(func(next *view) {
		next.Gone = next.Gone || gone
		if next.Pod.Pod == nil || !isOlder(pod, next.Pod.Pod) {
			next.held.observe(pod, next.Pod.Pod == nil, time.Now())
			next.setPod(pod)
		}
		if next.Gone || next.finished() {
			next.held.end(time.Now())
		}
		if next.fault == nil {
			next.fault = next.Classify()
		}
	})
}

func isOlder(a, b *corev1.Pod) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order < 0
}

// fail gives the pod a fault, unless it has one.
func (w *watcher) fail(fault *failure.Failure) {
	w.change(func(next *view) { next.fault = cmp.Or(next.fault, fault) })
}

// wake is for a change that those who wait read from elsewhere.
func (w *watcher) wake() { w.change(func(*view) {}) }

func (w *watcher) change(edit func(*view)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit(&w.latest)
	close(w.latest.changed)
	w.latest.changed = make(chan struct{})
}

// until waits for a view that satisfies done, for at most limit, and returns the last one.
func (w *watcher) until(ctx context.Context, limit time.Duration, done func(view) bool) view {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		if now := w.view(); done(now) || now.await(ctx, nil) != nil {
			return now
		}
	}
}
