package server

import (
	"cmp"
	"context"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

// End gives the stage its result once each step's log is stored, and leaves no step without one.
// It tries until the server takes the result, has deleted the stage or refuses for good,
// the guard refuses, or ctx ends.
func (r *Report) End(ctx context.Context, stage drone.Stage) error {
	r.stage.markEnding()
	for _, state := range stage.Steps {
		if step := r.step(state.Number); step != nil && step.isRunning() {
			step.setState(withResult(*state))
		}
	}
	r.Flush(ctx)
	stage.Steps = r.unreported(r.withUnknownSteps(ctx, stage.Steps))

	again := func(err error) bool {
		return isTransient(err) || isStale(err) || isPermanentRefusal(err) && len(stage.Steps) > 0
	}
	tried, timer := false, rewordTimer{probe: r.stage.probe}
	err := retry.Do(ctx, retry.Backoff(50*time.Millisecond, 5*time.Second), again, func(ctx context.Context) error {
		// One step that is stale or refused aborts the whole report, so after a failure each is sent by itself.
		if tried || r.stage.view().isOver() {
			for _, state := range stage.Steps {
				r.step(state.Number).reportResult(ctx, *state)
			}
			stage.Steps = nil
		}
		tried = true
		if len(stage.Steps) > 0 {
			return r.sendResult(ctx, stage, func(error) bool { return false })
		}
		return r.sendResult(ctx, stage, timer.nextTry(ctx))
	})
	if IsGone(err) {
		return nil
	}
	return withCause(ctx, err)
}

// sendResult makes one try at the last report. If that is stale, it prepares the next.
func (r *Report) sendResult(ctx context.Context, stage drone.Stage, isRefused func(error) bool) error {
	err := r.stage.withVersionLock(ctx, func() error {
		switch view := r.stage.view(); {
		case view.status == stage.Status && !view.ended && !IsOver(view.buildStatus):
			// The server may have failed between storing this result and ending the build, so it is sent again.
		case view.isOver():
			return r.stage.checkGuard(ctx)
		case r.stage.isStopped() && stage.Status != drone.StatusKilled:
			// Any other result would replace the build's.
			stage.Status, stage.Error = drone.StatusKilled, r.StopCause().Cause
		}
		tried, err := r.stage.sendStageReworded(ctx, stage, isRefused)
		r.stage.logRefusedError(tried, err, stage.Error)
		return err
	})
	if err != nil && !isStale(err) {
		for _, state := range stage.Steps {
			r.step(state.Number).markMayLag()
		}
	}
	if !isStale(err) || len(stage.Steps) > 0 || r.stage.view().ended {
		return err
	}
	// An earlier report may have raised the version, with its answer lost. The version may be
	// guessed, except for a success, which could overwrite a cancellation.
	if why := r.StopCause(); why == nil || why.Reason != failure.Cancelled {
		_, errDetail := r.Refresh(ctx)
		if errDetail == nil {
			return err
		}
		if ctx.Err() != nil || IsGone(errDetail) {
			return errDetail
		}
		if stage.Status == drone.StatusPassing {
			retry.Sleep(ctx, longRetry) // each read is work for a Git host or an extension that is failing
			return r.stage.warnIfOverdue(errDetail)
		}
	}
	r.stage.learn(func(v *stageView) { v.version++ })
	return err
}

// withUnknownSteps gives the steps to end. Where the server may have some that the
// caller does not know, or whose IDs were lost, it gives those that the server still shows as unfinished.
func (r *Report) withUnknownSteps(ctx context.Context, steps []*drone.Step) (unfinished []*drone.Step) {
	confirmed, status := len(r.allSteps()), r.stage.view().status
	neverAnnounced := !r.announced.Load() && (status == "" || status == drone.StatusPending)
	if confirmed > 0 && confirmed <= len(steps) || confirmed == 0 && neverAnnounced {
		return steps
	}
	stored, err := r.stage.listSteps(ctx)
	if err != nil {
		r.stage.logger().WithError(err).Debug("cannot ask the Drone server for unfinished steps")
		return steps
	}
	r.setSteps(receiptsOf(stored), false)
	for _, step := range stored {
		if !IsOver(step.Status) {
			unfinished = append(unfinished, step)
		}
	}
	return unfinished
}

// unreported gives the steps whose result the server lacks, with their IDs and versions.
func (r *Report) unreported(steps []*drone.Step) (left []*drone.Step) {
	for _, state := range steps {
		if step := r.step(state.Number); step != nil && !step.isClosed() {
			left = append(left, new(step.withIDs(withResult(*state))))
		}
	}
	return left
}

// withResult ends a step that has no result, as a cancellation would.
func withResult(step drone.Step) drone.Step {
	switch step.Status {
	case drone.StatusRunning:
		step.Status = drone.StatusKilled
	case drone.StatusPending, "":
		step.Status = drone.StatusSkipped
	default:
		return step
	}
	step.Stopped = time.Now().Unix()
	step.Started = cmp.Or(step.Started, step.Stopped)
	return step
}
