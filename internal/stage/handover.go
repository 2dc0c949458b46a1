package stage

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
)

// canLeave reports whether this runner is to let go of the stage without ending it.
func (s *Stage) canLeave(work context.Context) bool {
	cause := context.Cause(work)
	s.leaving = s.leaving || s.hold != nil && s.hold.isLost() || errors.Is(cause, errLeaving) && s.hasSuccessor()
	return s.leaving
}

// hasSuccessor reports whether a runner with the same settings would find the pod.
func (s *Stage) hasSuccessor() bool {
	if s.server == nil || !s.hold.hasPod() {
		return false
	}
	watched := s.Config.BuildNamespaces()
	_, gone, _ := s.pod.Current()
	return !gone && (slices.Contains(watched, s.plan.Pod.Namespace) || slices.Contains(watched, metav1.NamespaceAll))
}

// handOver uploads no running step's log, as the server would not let a successor replace it.
// The steps that have ended get the time of settle to be reported.
func (s *Stage) handOver(settle time.Duration) Result {
	defer s.pod.Leave()
	if s.hold.isLost() {
		return Result{Status: HandedOver, Reason: failure.None}
	}
	settling, cancel := context.WithTimeout(context.Background(), settle)
	defer cancel()
	s.server.Settle(settling)

	ctx, cancel := context.WithTimeout(context.Background(), lastChance)
	defer cancel()
	s.hold.edit(func() { s.hold.handedOver = true })
	if err := s.pod.Flush(ctx); err != nil && !errors.Is(err, ErrTaken) {
		s.log.WithError(err).Warn("cannot hand the stage over; a runner will take it when its lease has run out")
	}
	return Result{Status: HandedOver, Reason: failure.Shutdown}
}

// postpone leaves the last report to whoever takes the stage when its lease has run out. That may be this runner.
func (s *Stage) postpone(ctx context.Context) Result {
	defer s.pod.Leave()
	ctx, cancel := removalContext(ctx)
	defer cancel()
	_ = s.pod.Flush(ctx) // a successor finds out what the record lacks
	return Result{Status: HandedOver, Reason: failure.None}
}
