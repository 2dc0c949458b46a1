package stage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
)

// progress is where each step stands, and what follows from that. Nearly all
// follows from the results alone, which is why a successor needs little else.
//
// One goroutine changes it, under the lock. Others read only by snapshot.
type progress struct {
	mu      sync.Mutex
	steps   []plan.Step
	results []record.Result
	// up marks the detached steps that run and are ready.
	up []bool
	// stop says why no more steps may start, and cut that this has cost a step.
	stop *failure.Failure
	cut  bool
}

func newProgress(steps []plan.Step) *progress {
	return &progress{
		steps: steps, up: make([]bool, len(steps)),
		results: slices.Repeat([]record.Result{{Status: drone.StatusPending}}, len(steps)),
	}
}

func (p *progress) replan(steps []plan.Step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.steps = steps
}

func (p *progress) snapshot() (steps []plan.Step, results []record.Result, cutBy *failure.Failure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cut {
		cutBy = p.stop
	}
	return p.steps, slices.Clone(p.results), cutBy
}

func (p *progress) result(step plan.Step) record.Result { return p.results[step.Number-1] }

func (p *progress) set(step plan.Step, result record.Result) {
	p.mu.Lock()
	p.results[step.Number-1] = result
	p.mu.Unlock()
	if step.OnFail == plan.FailFast && counts(result) {
		p.halt(failure.New(failure.StepFailed, fmt.Sprintf("stopped, because step %q failed and is set to fail fast.", step.Name), ""))
	}
}

// halt lets no more steps start. The first reason stands.
func (p *progress) halt(why *failure.Failure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stop = cmp.Or(p.stop, why)
}

// abort is a halt that fails the stage even if it costs no step.
func (p *progress) abort(why *failure.Failure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stop, p.cut = cmp.Or(p.stop, why), true
}

func isOver(result record.Result) bool {
	return result.Status != drone.StatusPending && result.Status != drone.StatusRunning
}

// counts reports whether a result fails its stage.
func counts(result record.Result) bool { return severity(result) > 0 }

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

func (p *progress) failed() bool { return slices.ContainsFunc(p.results, counts) }

func (p *progress) endedEarly() bool {
	return slices.ContainsFunc(p.results, func(r record.Result) bool { return r.Status == drone.StatusPassing && r.ExitCode == plan.ExitEarly })
}

// isDue reports whether all that a step waits for has ended, or is up.
func (p *progress) isDue(step plan.Step) bool {
	return !slices.ContainsFunc(step.After, func(number int) bool { return !isOver(p.results[number-1]) && !p.up[number-1] })
}

// wants reports whether a step is to run in the stage's present state.
func (p *progress) wants(step plan.Step) bool {
	return step.When == plan.Always || !p.endedEarly() && (step.When == plan.OnFailure) == p.failed()
}

// lead gives the first step that is sure to run, if any is.
func (p *progress) lead() (plan.Step, bool) {
	passedOver := make([]bool, len(p.steps))
	for again := true; again; {
		again = false
		for i, step := range p.steps {
			switch {
			case passedOver[i], slices.ContainsFunc(step.After, func(number int) bool { return !passedOver[number-1] }):
			case step.When != plan.OnFailure:
				return step, true
			default:
				passedOver[i], again = true, true
			}
		}
	}
	return plan.Step{}, false
}

// status is what a step sees of the build at its turn.
func (p *progress) status(build string, now int64) plan.Status {
	status := plan.Status{Build: build, Stage: drone.StatusPassing, Finished: now}
	if p.failed() {
		status.Build, status.Stage = drone.StatusFailing, drone.StatusFailing
	}
	var names []string
	for i, result := range p.results {
		if result.Status == drone.StatusFailing || result.Status == drone.StatusError {
			names = append(names, p.steps[i].Name)
		}
	}
	status.FailedSteps = strings.Join(names, ",")
	return status
}

// outcome is the result of the whole stage.
func (p *progress) outcome(hide func(string) string) record.Result {
	if stop := p.stop; stop != nil && (stop.Reason == failure.Cancelled || p.cut && stop.Reason != failure.StepFailed) {
		return resultOf(stop, 0, hide)
	}
	worst := record.Result{Status: drone.StatusPassing, Reason: string(failure.None)}
	for _, result := range p.results {
		if severity(result) > severity(worst) {
			worst = result
		}
	}
	return worst
}

// The exit codes that Drone's other runners give where no process has given one.
const (
	exitKilled = 137
	exitError  = 255
)

// resultOf is the result of a step that ended with an exit code, or in a failure.
func resultOf(fault *failure.Failure, code int, hide func(string) string) record.Result {
	switch {
	case fault == nil && (code == 0 || code == plan.ExitEarly):
		return record.Result{Status: drone.StatusPassing, ExitCode: code}
	case fault == nil:
		return record.Result{Status: drone.StatusFailing, ExitCode: code, Reason: string(failure.StepFailed)}
	}
	result := record.Result{Status: drone.StatusError, ExitCode: exitError, Reason: string(fault.Reason), Error: fault.Brief(hide)}
	switch fault.Reason {
	case failure.OutOfMemory:
		result.Status, result.ExitCode = drone.StatusFailing, cmp.Or(code, exitKilled)
	case failure.Timeout, failure.Cancelled, failure.StepFailed:
		result.Status, result.ExitCode = drone.StatusKilled, exitKilled
	}
	return result
}
