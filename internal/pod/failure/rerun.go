package failure

import (
	"fmt"
	"slices"
	"strings"
)

// wasTakenAway tells the cluster's doing from the pipeline's. The kubelet calls it
// an eviction too when a pod passes its own disk limit, as every new pod would.
func (p Pod) wasTakenAway(reason Reason) bool {
	switch reason {
	case Deleted, Drained, Preempted, NodeLost:
		return true
	case Evicted:
		words := p.Status.Message
		return p.Status.Reason != "Evicted" || strings.Contains(words, "low on resource") || strings.Contains(words, "node had condition")
	case Cluster:
		// A node that shuts down, where the pod gets no condition that says so.
		return slices.Contains([]string{"Terminated", "NodeShutdown", "NodeLost"}, p.Status.Reason)
	default:
		return false
	}
}

// Obstacle is why a stage that may run again does not. Metrics use it as a label.
type Obstacle string

// Every obstacle.
const (
	NoAttemptLeft Obstacle = "no_attempt_left"
	StepHasBegun  Obstacle = "step_has_begun"
	StepHasFailed Obstacle = "step_has_failed"
	NoLease       Obstacle = "no_lease"
)

// Attempts is where a stage stands when it loses its pod.
type Attempts struct {
	This, Max int
	// Step is the one that an obstacle concerns.
	Step string
	// Cautious means that all steps run once unless they say otherwise.
	Cautious bool
}

// WithRerun gives the loss of a pod after which the stage runs again.
func (f *Failure) WithRerun(a Attempts) *Failure {
	told := *f
	told.Cure = fmt.Sprintf("The stage runs again in a new pod, as attempt %d of %d.", a.This+1, a.Max)
	if advice := strings.TrimSpace(strings.TrimPrefix(f.Cure, restartCure)); f.Reason == Evicted && advice != "" {
		told.Cure += "\n" + advice
	}
	return &told
}

// WithoutRerun gives the loss of a pod after which the stage does not.
func (f *Failure) WithoutRerun(obstacle Obstacle, a Attempts) *Failure {
	const notAgain = "The stage does not run again, as "
	var why string
	switch step := shorten(a.Step, 60); {
	case obstacle == NoAttemptLeft:
		why = fmt.Sprintf("That was the stage's last attempt, %d of %d.", a.This, a.Max)
	case obstacle == StepHasFailed:
		why = fmt.Sprintf(notAgain+"step %q had failed before.", step)
	case obstacle == NoLease:
		why = notAgain + "another runner might do the same: that is ruled out only with the permission to use leases."
	case a.Cautious:
		why = fmt.Sprintf(notAgain+"step %q may have begun. In a promotion, a rollback or a tag, a policy repeats only steps with rerun: true.", step)
	default:
		why = fmt.Sprintf(notAgain+"step %q has rerun: false and may have begun.", step)
	}
	told := *f
	told.Cure = why + "\n" + f.Cure
	return &told
}

// ShutDown is the loss of a pod whose containers got SIGTERM from a node that has been silent since.
func (p Pod) ShutDown() *Failure {
	return PodLost(NodeLost, fmt.Sprintf("node %s was lost: it stopped the pod's containers, as in a shutdown, and no longer answers.", p.Spec.NodeName))
}

// SpotNotice is the loss of a pod that is given up ahead of its node.
func (p Pod) SpotNotice() *Failure {
	return PodLost(Drained, fmt.Sprintf("the pod was given up because spot node %s is being taken away.", p.Spec.NodeName))
}

// PodLost is the loss of a pod, of which a record has kept the cause.
func PodLost(reason Reason, cause string) *Failure {
	lost := New(reason, cause, restartCure)
	lost.TakenAway = true
	return lost
}
