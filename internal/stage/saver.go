package stage

import (
	"context"
	"errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// saver writes a stage's record to its Lease and its pod.
type saver struct {
	stage *current
	inbox *inbox
	lease *lease.Lease
	pods  *pods
	// namespace has the Lease.
	namespace string
}

func (s *saver) save(ctx context.Context) {
	s.inbox.job(func() (schedule.Event, error) { return schedule.Saved{}, s.toLease(ctx) })
}

func (s *saver) saveSoon(a schedule.SaveSoon) {
	s.lease.RenewWithin(lease.SaveSoon)
	if a.OrPod && !s.lease.Standing().HasObject && s.pods.live.exists() {
		s.pods.live.Save(lease.SaveSoon)
	}
}

func (s *saver) saveNow() {
	if s.lease.Standing().HasObject {
		s.lease.RenewWithin(0)
	} else if s.pods.live.exists() {
		s.pods.live.Save(0)
	}
}

func (s *saver) saveGuard(ctx context.Context) {
	s.inbox.background(func() schedule.Event { return schedule.GuardSaved{Fault: s.stage.masked(s.toLease(ctx))} })
}

func (s *saver) saveVerdicts(ctx context.Context, a schedule.SaveVerdicts) {
	write := s.forSuccessor()
	s.inbox.background(func() schedule.Event {
		if err := write(ctx); err != nil {
			return nil
		}
		return a.Then
	})
}

// forSuccessor gives the write of the copy that a successor goes by. That is the Lease where there is one, and a write of the pod can delay a step.
func (s *saver) forSuccessor() func(context.Context) error {
	if s.lease.Standing().HasObject {
		return s.lease.Renew
	}
	return s.pods.live.flush
}

// toLease explains its error, unless the write was interrupted or the stage is another runner's.
func (s *saver) toLease(ctx context.Context) error {
	err := s.lease.Renew(ctx)
	if err == nil || ctx.Err() != nil || errors.Is(err, lease.ErrLost) {
		return err
	}
	return failure.Refusal(err, "an update of the stage's Lease", s.namespace, 0)
}
