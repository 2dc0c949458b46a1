package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

// This file has the mark on a pod that is overdue for a node, which the stages of all replicas heed.

func overdueMark(pod *corev1.Pod) string {
	digest := sha256.Sum256([]byte(failure.Placement(pod)))
	return hex.EncodeToString(digest[:8])
}

// SetOverdue puts the mark on the pod or takes it off, in the background.
func (p *Pod) SetOverdue(isOverdue bool) {
	var mark string
	if isOverdue {
		mark = overdueMark(p.plan.Pod)
	}
	p.writer.with(func(d *desired) { d.overdue = mark })
	if p.watcher.view().Annotations[plan.AnnotationOverdue] != mark {
		p.Save(0)
	}
}

// IsBehindOverdue reports whether a pod with the mark waits for the nodes of one that is planned. It sends no request.
func (e *Engine) IsBehindOverdue(planned *corev1.Pod) bool {
	mark := overdueMark(planned)
	return slices.ContainsFunc(e.client.Pods.Known(planned.Namespace), func(other *corev1.Pod) bool {
		return other.Annotations[plan.AnnotationOverdue] == mark && other.Spec.NodeName == "" && !failure.HasEnded(other)
	})
}

// AwaitOverdue waits until IsBehindOverdue is false, for at most limit.
func (e *Engine) AwaitOverdue(ctx context.Context, planned *corev1.Pod, limit time.Duration) error {
	for began := time.Now(); ctx.Err() == nil && time.Since(began) < limit && e.IsBehindOverdue(planned); {
		retry.Sleep(ctx, time.Second)
	}
	return context.Cause(ctx)
}
