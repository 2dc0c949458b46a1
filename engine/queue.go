package engine

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// schedulingQueue follows the pods of a namespace that wait for a node.
type schedulingQueue struct {
	// closed is nil unless the queue is watched.
	closed chan struct{}
	// moved is how long after the watcher's own wait began a pod that had waited last got a node.
	moved atomic.Int64
}

func (q *schedulingQueue) watch(p *Pod, began time.Time) {
	if q.closed != nil {
		return
	}
	closed := make(chan struct{})
	q.closed = closed
	p.spawn(func(ctx context.Context) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		q.observe(ctx, p, began)
		select {
		case <-closed:
		case <-ctx.Done():
		}
	})
}

func (q *schedulingQueue) observe(ctx context.Context, p *Pod, began time.Time) {
	waiting := map[types.UID]bool{}
	// Without a listing the queue only seems to stand still.
	_ = p.engine.Observe(ctx, p.api.namespace, func(pod *corev1.Pod, gone bool) {
		if waiting[pod.UID] && pod.Spec.NodeName != "" {
			q.moved.Store(int64(time.Since(began)))
		}
		delete(waiting, pod.UID)
		if !gone && (failure.Pod{Pod: pod}).SchedulerWords() != "" {
			waiting[pod.UID] = true
		}
	})
}

func (q *schedulingQueue) close() {
	if q.closed != nil {
		close(q.closed)
		q.closed = nil
	}
}
