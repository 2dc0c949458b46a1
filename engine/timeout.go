package engine

import (
	"context"
	"errors"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

// A script's launcher keeps the step's timeout. Any other container is stopped by giving it the
// placeholder image, which needs no more than the old Role: the kubelet then sends the stop signal,
// kills all that is left after the pod's grace period, and starts the placeholder in its place.

// stopAgain is how soon a stop that the pod does not show is asked for again.
const stopAgain = time.Second

// stopInTime stops a running step at its deadline, and fails it if the cluster refuses that.
func (r *stepRun) stopInTime(ctx context.Context, fail context.CancelCauseFunc) {
	retry.Sleep(ctx, time.Until(r.deadline()))
	for ; ctx.Err() == nil && r.watcher.view().stoppable(r.Step.Container); retry.Sleep(ctx, stopAgain) {
		if refused := r.starter.stop(r.Step); refused != nil {
			fail(failure.Unstoppable(r.Step, refused))
		}
	}
}

// deadline is asked for once the step runs.
func (r *stepRun) deadline() time.Time {
	now, step := time.Now(), r.Step
	if step.Token != "" {
		// Only a launcher that the step has hindered gets this far.
		return now.Add(time.Duration(step.Retries+1) * (step.Timeout + script.MaxTryOverhead))
	}
	running := r.watcher.view().own(step).Running
	if running == nil {
		return now.Add(step.Timeout)
	}
	// The status has whole seconds of the node's clock. What this runner has seen bounds that.
	started := running.StartedAt.Add(time.Second)
	if started.After(now) {
		started = now
	}
	if r.awaited && started.Before(r.began) {
		started = r.began
	}
	return started.Add(step.Timeout)
}

// blameTimeout gives the timeout as the cause, if it has ended the step. The
// exit code and the container's status then only show how the step was stopped.
func (r *stepRun) blameTimeout(err error) error {
	if fault, ok := errors.AsType[*failure.Failure](err); err != nil && (!ok || fault.OfPod || fault.Reason == failure.StepTimeout) {
		return err
	}
	if r.tries.last.TimedOut && !r.tries.isOpen() || r.watcher.view().stopped.Has(r.Step.Container) {
		return failure.StepTimedOut(r.Step)
	}
	return err
}
