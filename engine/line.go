package engine

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// line follows the pods of a namespace that wait for a node. While it moves, the nodes are only full.
// Pods that then gave up their learned sizes would all get in at once, and run the nodes out of memory.
type line struct {
	began   time.Time
	watched bool
	// moved is how long after began a pod that had waited last got a node.
	moved atomic.Int64
}

func (l *line) watch(ctx context.Context, e *Engine, namespace string) {
	if l.watched {
		return
	}
	l.watched = true
	waiting := map[types.UID]bool{}
	// Without a listing the line only seems to stand still.
	_ = e.Observe(ctx, namespace, func(pod *corev1.Pod, gone bool) {
		if waiting[pod.UID] && pod.Spec.NodeName != "" {
			l.moved.Store(int64(time.Since(l.began)))
		}
		delete(waiting, pod.UID)
		if !gone && (failure.Pod{Pod: pod}).SchedulerWords() != "" {
			waiting[pod.UID] = true
		}
	})
}

// renewed counts a pod's patience from the line's last move, unless no node could ever take the pod.
func (l *line) renewed(patience time.Duration, now view) time.Duration {
	if patience == 0 || now.FitsNoNode() {
		return patience
	}
	return patience + time.Duration(l.moved.Load())
}
