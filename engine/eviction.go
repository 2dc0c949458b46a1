package engine

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kubelog"
)

// evictedLogLasts is the longest that a busy kubelet takes to remove an evicted pod's containers.
const evictedLogLasts = 10 * time.Second

// unmaskEviction finds the eviction that leaves no mark on a pod: one for its
// own disk limit, at which every container exits with 0. There is an event, and
// the kubelet removes the containers, as it does for no pod that merely ended.
//
// The view atEnd is the first with the container's end. Where a container ends by
// itself that nearly always comes before the pod's own end, and nothing is asked.
func (r *logReader) unmaskEviction(ctx context.Context, atEnd view, readErr error) {
	if !atEnd.MayHideEviction() {
		return
	}
	words, known := r.pod.evictionEvent(ctx)
	if words != "" || errors.Is(readErr, kubelog.ErrRemoved) || !known && r.awaitRemoval(ctx) {
		r.pod.fail(atEnd.HiddenEviction(words))
	}
}

func (r *logReader) awaitRemoval(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, evictedLogLasts)
	defer cancel()
	for pause := newBackoff(); pause.Wait(ctx) && !r.hurried(); {
		if _, err := r.read(ctx, false); errors.Is(err, kubelog.ErrRemoved) {
			return true
		}
	}
	return false
}

func (p *Pod) evictionEvent(ctx context.Context) (words string, known bool) {
	pod := p.look()
	if p.engine.permissions.lacks(watchEvents, pod.Namespace) {
		return "", false
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := p.engine.core.Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=Evicted,involvedObject.uid=" + string(pod.UID)})
	if p.engine.permissions.note(watchEvents, pod.Namespace, err); err != nil || len(list.Items) == 0 {
		return "", err == nil
	}
	return list.Items[0].Message, true
}
