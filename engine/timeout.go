package engine

import (
	"context"
	"errors"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

// A script's launcher keeps the step's timeout. Any other container is stopped by giving it the
// placeholder image, which needs no more than the old Role: the kubelet then sends the stop signal,
// kills all that is left after the pod's grace period, and starts the placeholder in its place.

// stopAgain is how soon a stop that the pod does not show is asked for again.
const stopAgain = time.Second

// Stop ends a running step's container, and returns when the pod shows that or ctx ends. It gives the cluster's refusal, if there is one.
func (p *Pod) Stop(ctx context.Context, step plan.Step) (refused *failure.Failure) {
	for ; ctx.Err() == nil && p.watcher.view().stoppable(step.Container); retry.Sleep(ctx, stopAgain) {
		refused = p.starter.stop(step)
		if refused != nil {
			return refused
		}
	}
	return nil
}

// ranFor is how long the step's container has run for certain. It is asked for once the step runs.
func (r *stepRun) ranFor() time.Duration {
	running := r.watcher.view().own(r.Step).Running
	if running == nil {
		return 0
	}
	// The status has whole seconds of the node's clock. What this runner has seen bounds that.
	ran := max(time.Since(running.StartedAt.Add(time.Second)), 0)
	if r.awaited {
		return min(ran, time.Since(r.began))
	}
	return ran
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
