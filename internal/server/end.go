package server

import (
	"context"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
)

// mostProbes bounds the versions that are tried for one report.
const mostProbes = 50

// End gives the stage its result, once each step's log is stored.
func (r *Report) End(ctx context.Context, stage drone.Stage) error {
	r.endedOnce.Do(func() { close(r.ending) })
	r.Settle(ctx)
	stage.Steps = r.unreported(stage.Steps)
	for probes := 0; ; probes++ {
		if stage.Version = r.knownVersion(); r.over.Load() {
			return nil
		}
		if r.IsCancelled() && stage.Status != drone.StatusKilled {
			// Any other result would replace the build's.
			stage.Status, stage.Error = drone.StatusKilled, failure.Cancellation().Cause
		}
		_, err := r.update(ctx, stage)
		if !isStale(err) || probes == mostProbes {
			return unlessGone(err)
		}
		if err := r.nextVersion(ctx, stage.Status, len(stage.Steps) == 0); err != nil {
			return unlessGone(err)
		}
		// One stale step aborts the whole report, so each now goes by itself.
		for _, step := range stage.Steps {
			r.allSteps()[step.Number-1].report(ctx, *step)
		}
		stage.Steps = nil
	}
}

// A stage that the server has deleted needs no result.
func unlessGone(err error) error {
	if IsGone(err) {
		return nil
	}
	return err
}

// unreported gives the steps whose result the server lacks, with their IDs and versions.
func (r *Report) unreported(steps []*drone.Step) (left []*drone.Step) {
	receipts := r.Receipts()
	for _, step := range steps {
		if receipt := receipts[step.Number-1]; !receipt.Closed {
			step := *step
			step.ID, step.Version = receipt.ID, receipt.Version
			left = append(left, &step)
		}
	}
	return left
}

// nextVersion learns the stage's version. Where the server cannot tell it, a
// guess will do for any result but the one that could hide a cancellation.
func (r *Report) nextVersion(ctx context.Context, status string, stageWasStale bool) error {
	_, err := r.Refresh(ctx)
	if err == nil || ctx.Err() != nil || IsGone(err) || status == drone.StatusPassing {
		return err
	}
	if stageWasStale {
		r.learnVersion(r.knownVersion() + 1)
	}
	return nil
}
