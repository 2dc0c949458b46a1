package failure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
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
	NoLargerSize  Obstacle = "no_larger_size"
	NoLease       Obstacle = "no_lease"
)

// Attempts is where a stage stands when it loses its pod.
type Attempts struct {
	This, Max int
	// Step is the one that an obstacle concerns, and Hazard why it must not run twice.
	Step   string
	Hazard plan.Hazard
}

// WithRerun gives the loss after which the stage runs again. It keeps a cure for memory, disk or the cache, which spares the next build the same.
func (f *Failure) WithRerun(a Attempts) *Failure {
	told := *f
	told.Cure = fmt.Sprintf("The stage runs again in a new pod, as attempt %d of %d.", a.This+1, a.Max)
	if (f.Reason == Evicted || f.Reason == OutOfMemory || f.Reason == CacheFull) && f.Cure != "" && !strings.HasPrefix(f.Cure, restartCure) {
		told.Cure += "\n" + f.Cure
	}
	return &told
}

const notAgain = "The stage does not run again, as "

// WithoutRerun gives the loss after which the stage does not.
func (f *Failure) WithoutRerun(obstacle Obstacle, a Attempts) *Failure {
	var why string
	step := shorten(a.Step, 60)
	switch obstacle {
	case NoAttemptLeft:
		why = fmt.Sprintf("That was the stage's last attempt, %d of %d.", a.This, a.Max)
	case StepHasFailed:
		why = fmt.Sprintf(notAgain+"step %q had failed before.", step)
	case NoLargerSize:
		why = notAgain + "this size was too small before, and no larger one is to be had."
	case NoLease:
		why = notAgain + "another runner may have acted on it: that is ruled out only with the permission to use leases."
	default:
		why = describeHazard(step, a.Hazard)
	}
	told := *f
	told.Cure = strings.TrimSpace(why + "\n" + f.Cure)
	return &told
}

var hazardWords = map[plan.Hazard]string{
	plan.ReleaseBuild:      "this is a tag, a promotion or a rollback",
	plan.DebugBuild:        "this is a debug build",
	plan.IsPlugin:          "is a plugin",
	plan.HasSecret:         "has a secret",
	plan.UsesCredentials:   "uses the clone credentials",
	plan.HasPrivileges:     "is privileged",
	plan.HasVolume:         "has a host or claim volume",
	plan.HasServiceAccount: "has a chosen service account",
}

func describeHazard(step string, hazard plan.Hazard) string {
	const allow = ` If it is safe to repeat, add "rerun: 2" to the pipeline`
	switch words := hazardWords[hazard]; {
	case words == "":
		return fmt.Sprintf(notAgain+"step %q has rerun: false and may have begun.", step)
	case hazard == plan.ReleaseBuild, hazard == plan.DebugBuild:
		return notAgain + words + "." + allow + "."
	default:
		return fmt.Sprintf(notAgain+`step %q %s and may have begun.`+allow+`, or "rerun: true" to the step.`, step, words)
	}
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
