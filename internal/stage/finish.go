package stage

import (
	"context"
	"errors"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

const (
	// removeWithin bounds a removal. The lease leads a runner back to what is left.
	removeWithin = time.Minute
	// reportWithin bounds a report. By then the server has ended the stage by itself.
	reportWithin = 25 * time.Hour
)

func (s *Stage) setResult(status string, reason failure.Reason) {
	if s.result.Status != "" {
		s.result.Status, s.result.Reason = status, reason
	}
}

func (s *Stage) reportStage(holding context.Context, result record.Result) {
	stage, log, attempt := s.report(), s.log, s.attempt
	stage.Status, stage.Error, stage.ExitCode, stage.Stopped = result.Status, result.Error, result.ExitCode, s.runner.clock.Now().Unix()
	if s.found != nil {
		stage.Machine = s.runner.Config.Runner.Name
	}
	s.setResult(result.Status, failure.Reason(result.Reason))
	s.background(func() answer {
		ctx, cancel := lingering(holding, reportWithin)
		defer cancel()
		attempt.returnCacheEarly(ctx)
		err := s.reporter.End(ctx, stage)
		if err != nil && !errors.Is(err, lease.ErrLost) {
			log.WithError(err).Error("gave up reporting the stage's result")
		}
		return just(schedule.Reported{Failed: err != nil})
	})
}

// cleanUp takes the Lease last, as it leads another runner to whatever is left.
func (s *Stage) cleanUp(holding context.Context, a schedule.CleanUp) {
	ctx, cancel := lingering(holding, removeWithin)
	defer cancel()
	var err error
	switch keep, pod := s.runner.Config.Engine.KeepFailed.Value(), s.state.Record.Pod; {
	case s.attempt == nil && pod != nil && plan.HasOwnNamespace(pod.Namespace, pod.Name):
		err = s.runner.Engine.RemoveNamespace(ctx, pod.Namespace)
	case s.attempt == nil:
	case a.Keep && keep > 0 && s.attempt.canBeKept():
		s.log.Infof("keeping the failed stage's pod for %s", keep)
		s.lease.EndPod(keep)
		err = s.attempt.pod.Keep(ctx)
		s.attempt.returnCache(ctx, true)
	default:
		err = s.attempt.remove(ctx, a.Gentle, s.server != nil && !s.lease.Standing().ObjectCoversPod)
	}
	if err == nil {
		s.release(holding)
	} else if !errors.Is(err, lease.ErrLost) {
		s.log.WithError(err).Warn("cannot remove the pod; a runner will try again when its lease has run out")
	}
}

func (s *Stage) release(holding context.Context) {
	ctx, cancel := lingering(holding, removeWithin)
	defer cancel()
	if err := s.lease.Release(ctx); err != nil {
		s.log.WithError(err).Warn("cannot remove the stage's Lease; a runner will try again when it has run out")
	}
}

// handOver uploads no running step's log, as the server would not let a successor replace it.
func (s *Stage) handOver() {
	s.setResult(HandedOver, failure.Shutdown)
	settling, cancel := context.WithTimeout(context.Background(), lastChance)
	defer cancel()
	s.server.Settle(settling)
	s.lease.Record(s.state.Record.WithReceipts(s.server.Receipts()))

	ctx, cancel := context.WithTimeout(context.Background(), lastChance)
	defer cancel()
	s.lease.HandOver()
	if err := errors.Join(s.attempt.flush(ctx), s.lease.Renew(ctx)); err != nil && !errors.Is(err, lease.ErrLost) {
		s.log.WithError(err).Warn("cannot hand the stage over; a runner will take it when its lease has run out")
	}
}

func (s *Stage) handBack(holding context.Context) {
	switch err := s.server.HandBack(s.state.Record.Stage); {
	case err == nil:
		s.release(holding)
		s.log.Info("handed the stage back")
	case s.lease.Standing().HasObject:
		s.handOver()
	default:
		s.log.WithError(err).Error("cannot hand the stage back, so it stays pending: restart its build")
	}
}
