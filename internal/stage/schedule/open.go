package schedule

import (
	"fmt"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// This file is about a step that has failed and stays open for a shell. Its result is settled
// at the failure, and other steps go by it from then on. The server gets it when the step closes.

// StepOpened means that a step in the pod of that number has failed so, and stays open. A successor hears it again.
type StepOpened struct {
	Pod, Step, ExitCode int
	// Fault says more than the exit code, if there is more.
	Fault *failure.Failure
}

func (e StepOpened) apply(t *transition) {
	if !t.isFollowing(e.Pod, e.Step) {
		return
	}
	step := &t.Record.Steps[e.Step-1]
	if step.Open != nil || step.Result.IsOver() {
		return
	}
	result := resultOf(e.Fault, e.ExitCode)
	result.Ignored = plan.OnFail(step.OnFail) == plan.FailIgnore
	step.Open = &record.Open{Since: t.facts.Now, Result: result}
	// A person can reach the claim from a step that does not mount it, through the workspace or a Docker daemon.
	t.pod.cache.outcome.Spoiled = true
	t.do(SaveSoon{})
}

// judgeOpen is judge for a step that has stayed open. Whatever has closed it is no fault of the step's.
func (t *transition) judgeOpen(step record.Step, e StepEnded) (result record.Result, note string) {
	text := fmt.Sprintf("the step has closed after %s.", failure.AsWritten(time.Duration(t.facts.Now-step.Open.Since)*time.Second))
	// A container that ends with the step's own code was left, even if a person's process was killed in it before.
	if fault := e.Fault; fault != nil && (fault.OfPod || fault.Reason != failure.StepTimeout && e.ExitCode != step.Open.Result.ExitCode) {
		text += " What closed it: " + e.Fault.Cause
	}
	t.do(Note{Step: e.Step, Text: text})
	if e.Fault != nil && e.Fault.OfPod {
		t.halt(e.Fault)
	}
	return step.Open.Result, step.Open.Result.Error
}

// explainClosed tells whoever waits for a shell why a step that has failed has none.
func (t *transition) explainClosed(number int, result record.Result) {
	step, wantsShells := t.step(number), slices.ContainsFunc(t.Record.Steps, func(step record.Step) bool { return step.StaysOpen })
	if !wantsShells || step.Open != nil || result.Status != drone.StatusFailing {
		return
	}
	why := "that needs a step with commands that is no service"
	if step.StaysOpen {
		why = "it was killed or told to stop, or its stage is nearly out of time"
	}
	t.do(Note{Step: number, Text: "the step does not stay open for a shell: " + why + "."})
}
