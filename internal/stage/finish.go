package stage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
)

const (
	// lastChance is how long each last act may go on once the runner is stopping.
	lastChance = 4 * time.Second
	// removeWithin bounds a removal. The lease leads a runner back to what is left.
	removeWithin = time.Minute
	// reportWithin is how long past its timeout a stage keeps its pod, to try its last report again.
	reportWithin = time.Hour
)

// finish reports first and cleans up after, so that the pod's record outlives any crash before the report.
func (s *Stage) finish(ctx context.Context) Result {
	outcome := s.progress.outcome(s.masker.Hide)
	stage := s.report()
	stage.Status, stage.Error, stage.ExitCode, stage.Stopped = outcome.Status, outcome.Error, outcome.ExitCode, time.Now().Unix()

	reporting, cancel := lingering(ctx, lastChance)
	defer cancel()
	switch err := s.reporter.End(reporting, stage); {
	case err == nil:
	case errors.Is(err, ErrTaken), reporting.Err() != nil && s.hasSuccessor():
		return s.handOver(0)
	case s.hasSuccessor() && time.Since(time.Unix(s.row.Started, 0)) < s.timeout+reportWithin:
		s.log.WithError(err).Error("cannot report the stage's result; trying again when its lease has run out")
		return s.postpone(ctx)
	default:
		s.log.WithError(err).Error("cannot report the stage's result")
	}

	if keep := s.Config.Engine.KeepFailed.Value(); keep > 0 && s.isWorthKeeping(outcome.Status) {
		s.keep(ctx, keep)
	} else {
		s.discard(ctx)
	}
	return Result{Status: outcome.Status, Reason: failure.Reason(outcome.Reason), Error: outcome.Error, Used: s.used, Sizes: s.plan.Sizes}
}

// lingering gives a context that ends a while after ctx does.
func lingering(ctx context.Context, while time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(while, cancel) })
	return later, func() { stop(); cancel() }
}

func removalContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := lingering(ctx, lastChance)
	ctx, cancelTimer := context.WithTimeout(ctx, removeWithin)
	return ctx, func() { cancelTimer(); cancel() }
}

// discard removes the present pod, if there is one.
func (s *Stage) discard(ctx context.Context) {
	pod, hold := s.pod, s.hold
	if pod == nil {
		return
	}
	ctx, cancel := removalContext(ctx)
	defer cancel()
	if s.server != nil && hold.hasPod() {
		// Without this mark, other runners would take the removal for the loss of a live stage's pod.
		hold.edit(func() { hold.mine.Ended = true })
		_ = pod.Flush(ctx) // the removal meets the same trouble, and reports it
	}
	if hold.isLost() {
		pod.Leave()
		return
	}
	if err := pod.Remove(ctx, s.stoppedSteps()); err != nil {
		s.log.WithError(err).Warn("cannot remove the pod; a runner will try again when its lease has run out")
	}
	s.pod, s.hold = nil, nil
	if s.server != nil {
		s.server.Guard(nil)
	}
}

// stoppedSteps reports whether the runner has cut steps short that deserve time to clean up.
func (s *Stage) stoppedSteps() bool {
	stop := s.progress.stop
	return stop != nil && s.progress.cut && slices.Contains([]failure.Reason{failure.Cancelled, failure.Timeout, failure.StepFailed}, stop.Reason)
}

func (s *Stage) isWorthKeeping(status string) bool {
	if !s.hold.hasPod() || status != drone.StatusFailing && status != drone.StatusError {
		return false
	}
	// One that has no node would still get one, and start its first steps.
	pod, gone, _ := s.pod.Current()
	return !gone && pod.DeletionTimestamp == nil && pod.Spec.NodeName != "" && (s.progress.stop == nil || s.progress.stop.Reason != failure.Orphaned)
}

func (s *Stage) keep(ctx context.Context, length time.Duration) {
	ctx, cancel := removalContext(ctx)
	defer cancel()
	s.hold.edit(func() { s.hold.mine.Ended, s.hold.mine.Until = true, time.Now().Add(length) })
	if err := s.pod.Keep(ctx); err != nil {
		s.log.WithError(err).Warn("cannot stop the pod that is to be kept")
		return
	}
	s.log.Infof("keeping the failed stage's pod for %s", length)
}
