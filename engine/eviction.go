package engine

import (
	"context"
	"errors"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/kubelog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

// evictedLogLasts is the longest that a busy kubelet takes to remove an evicted pod's containers.
const evictedLogLasts = 10 * time.Second

// findHiddenEviction finds the eviction that leaves no mark on a pod: one for its
// own disk limit, at which every container exits with 0. There is an event, and
// the kubelet removes the containers, as it does for no pod that merely ended.
//
// The view atEnd is the first with the container's end. Where a container ends by
// itself that nearly always comes before the pod's own end, and nothing is asked.
func (f *follower) findHiddenEviction(ctx context.Context, atEnd view, readErr error) {
	if !atEnd.MayHideEviction() {
		return
	}
	message, known := f.events.eviction(ctx)
	if message != "" || errors.Is(readErr, kubelog.ErrRemoved) || !known && f.awaitRemoval(ctx) {
		f.watcher.fail(atEnd.HiddenEviction(message))
	}
}

func (f *follower) awaitRemoval(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, evictedLogLasts)
	defer cancel()
	for pause := kube.Backoff(); ctx.Err() == nil && !f.hurried(); retry.Sleep(ctx, pause.Step()) {
		if _, err := f.read(ctx, false); errors.Is(err, kubelog.ErrRemoved) {
			return true
		}
	}
	return false
}
