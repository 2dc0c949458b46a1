package schedule

import (
	"cmp"
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// This file has what follows from the steps' results alone, which is why a successor needs little else.

// FailsStage reports whether a step's result counts against its stage.
func FailsStage(result record.Result) bool { return severity(result) > 0 }

// severity ranks results by their right to speak for the stage.
func severity(result record.Result) int {
	switch {
	case result.Ignored, result.Status == drone.StatusKilled && result.Reason == string(failure.StepFailed):
		return 0
	case result.Status == drone.StatusKilled:
		return 4
	case result.Status == drone.StatusError:
		return 3
	case result.Status == drone.StatusFailing && result.Error != "":
		return 2
	case result.Status == drone.StatusFailing:
		return 1
	}
	return 0
}

func (s State) failed() bool {
	return slices.ContainsFunc(s.Record.Steps, func(step record.Step) bool { return FailsStage(step.Outcome()) })
}

func (s State) endedEarly() bool {
	return slices.ContainsFunc(s.Record.Steps, func(step record.Step) bool {
		return step.Result.Status == drone.StatusPassing && step.Result.ExitCode == plan.ExitEarly
	})
}

// isDue reports whether all that a step waits for has ended, or is ready.
func (s State) isDue(step record.Step) bool {
	return !slices.ContainsFunc(step.After, func(number int) bool { return !s.step(number).Result.IsOver() && !s.steps[number-1].ready })
}

// wants reports whether a step is to run in the stage's present state.
func (s State) wants(step record.Step) bool {
	when := plan.When(step.When)
	return when == plan.Always || !s.endedEarly() && (when == plan.OnFailure) == s.failed()
}

// Lead gives the number of the first step that is sure to run, or 0 if none is.
func (s State) Lead() int {
	passedOver := make([]bool, len(s.Record.Steps))
	for again := true; again; {
		again = false
		for i, step := range s.Record.Steps {
			switch {
			case passedOver[i], slices.ContainsFunc(step.After, func(number int) bool { return !passedOver[number-1] }):
			case plan.When(step.When) != plan.OnFailure:
				return i + 1
			default:
				passedOver[i], again = true, true
			}
		}
	}
	return 0
}

// status is what a step sees of the build at its turn.
func (s State) status(now int64) plan.Status {
	status := plan.Status{Build: s.Record.BuildStatus, Stage: drone.StatusPassing, Finished: now}
	if s.failed() {
		status.Build, status.Stage = drone.StatusFailing, drone.StatusFailing
	}
	var names []string
	for _, step := range s.Record.Steps {
		if status := step.Outcome().Status; status == drone.StatusFailing || status == drone.StatusError {
			names = append(names, step.Name)
		}
	}
	status.FailedSteps = strings.Join(names, ",")
	return status
}

// outcome is the result of the whole stage.
func (s State) outcome() record.Result {
	if s.stop != nil && (s.stop.Reason.IsServersOrder() || s.Record.Stop != nil && s.stop.Reason != failure.StepFailed) {
		return resultOf(s.stop, 0)
	}
	worst := record.Result{Status: drone.StatusPassing, Reason: string(failure.None)}
	for _, step := range s.Record.Steps {
		if severity(step.Result) > severity(worst) {
			worst = step.Result
		}
	}
	return worst
}

// The exit codes that Drone's other runners give where no process has given one.
const exitKilled, exitError = 137, 255

// exitTimedOut is that of the program timeout.
const exitTimedOut = 124

// resultOf is the result of a step that ended with an exit code, or in a failure.
func resultOf(fault *failure.Failure, code int) record.Result {
	switch {
	case fault == nil && (code == 0 || code == plan.ExitEarly):
		return record.Result{Status: drone.StatusPassing, ExitCode: code}
	case fault == nil:
		return record.Result{Status: drone.StatusFailing, ExitCode: code, Reason: string(failure.StepFailed)}
	}
	masked := func(text string) string { return text }
	result := record.Result{Status: drone.StatusError, ExitCode: exitError, Reason: string(fault.Reason), Error: fault.Brief(masked)}
	switch fault.Reason {
	case failure.OutOfMemory:
		result.Status, result.ExitCode = drone.StatusFailing, cmp.Or(code, exitKilled)
	case failure.CacheFull:
		result.Status, result.ExitCode = drone.StatusFailing, cmp.Or(code, exitError)
	case failure.StepTimeout:
		result.Status, result.ExitCode = drone.StatusFailing, exitTimedOut
	case failure.Timeout, failure.Cancelled, failure.EndedByServer, failure.StepFailed:
		result.Status, result.ExitCode = drone.StatusKilled, exitKilled
	}
	return result
}
