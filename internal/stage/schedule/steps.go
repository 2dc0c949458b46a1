package schedule

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// progress is what a runner knows of a step beyond its result.
type progress struct {
	// followed means that a RunStep has yet to end.
	followed bool
	// past marks a followed step that had ended before this runner came.
	past bool
	// behind marks an inherited step whose log was not seen to be read as far as an earlier runner may have.
	behind bool
	// ready marks a detached step that runs and has passed its check.
	ready bool
	// held is the RunStep of a followed step that waits for a SaveGuard.
	held *RunStep
}

func (s State) step(number int) record.Step { return s.Record.Steps[number-1] }

// run gives each step its turn, and finishes the stage when all have a result.
func (t *transition) run() {
	if t.leave() {
		return
	}
	followed := func(p progress) bool { return p.followed }
	if t.pod.fault != nil && t.slotAsked && !slices.ContainsFunc(t.steps, followed) {
		t.halt(t.pod.fault) // no step runs that would report the fault
	}
	t.leaveNode()
	t.checkWaitingSteps()
	blocked := t.advance()
	if t.slotSpare {
		t.slotSpare = false
		t.do(FreeSlot{})
	}
	switch {
	case blocked:
	case !slices.ContainsFunc(t.steps, followed):
		t.finish()
	case !slices.ContainsFunc(t.steps, func(p progress) bool { return p.followed && (p.past || !p.ready) }):
		t.interrupt(nil)
	}
}

// advance starts or skips every step whose turn has come, once the past is known. It reports whether one waits for a slot.
func (t *transition) advance() (blocked bool) {
	for again := !slices.ContainsFunc(t.steps, func(p progress) bool { return p.followed && p.past }); again; {
		again, blocked = false, false
		for i, step := range t.Record.Steps {
			// The lead shows as running from before its turn, so it cannot be skipped.
			switch shown := step.Result.Status == drone.StatusRunning; {
			case t.steps[i].followed || step.Result.IsOver() || !t.isDue(step):
			case !shown && (!t.wants(step) || t.stop != nil):
				t.skip(i + 1)
				again = true
			case step.Detached || !t.rules.LimitSteps || t.stop != nil:
				t.launch(RunStep{Step: i + 1})
				again = true
			case t.slotSpare:
				t.slotSpare = false
				t.launch(RunStep{Step: i + 1, Slot: true})
			default:
				blocked, t.times(i+1).NoSlot = true, true
				t.askForSlot(i+1, shown)
			}
		}
	}
	return blocked
}

func (t *transition) askForSlot(number int, shown bool) {
	if !shown {
		number = 0
	}
	if !t.slotAsked {
		t.slotAsked = true
		t.do(AwaitSlot{Tell: number})
	}
}

func (SlotGranted) apply(t *transition) {
	t.slotAsked, t.slotSpare = false, t.phase == running
	if !t.slotSpare {
		t.do(FreeSlot{})
	}
}

func (t *transition) skip(number int) {
	if t.stop != nil && t.wants(t.step(number)) {
		t.abort(t.stop)
	}
	t.setResult(number, record.Result{Status: drone.StatusSkipped, Started: t.facts.Now, Stopped: t.facts.Now})
}

func (t *transition) launch(run RunStep) {
	t.timeTurn(run)
	if t.step(run.Step).Result.Status == drone.StatusPending && run.Mode == Start {
		t.setResult(run.Step, record.Result{Status: drone.StatusRunning, Started: t.facts.Now})
	}
	if t.Record.Pod == nil || t.pod.gone {
		t.conclude(StepEnded{Step: run.Step, Fault: t.stop})
		return
	}
	t.steps[run.Step-1].followed, run.Status = true, t.status(t.facts.Now)
	t.lendCache(&run)
	held := t.guard(run)
	if held {
		t.steps[run.Step-1].held = new(run)
		return
	}
	t.do(run)
}

func (t *transition) setResult(number int, result record.Result) {
	t.Record.Steps[number-1].Result = result
	t.do(ReportStep{Step: number, Result: result})
	t.do(SaveSoon{})
	t.failFast(number)
}

func (t *transition) failFast(number int) {
	if step := t.step(number); plan.OnFail(step.OnFail) == plan.FailFast && FailsStage(step.Result) {
		t.halt(failure.New(failure.StepFailed, fmt.Sprintf("stopped, because step %q failed and is set to fail fast.", step.Name), ""))
	}
}

func (e StepReady) apply(t *transition) {
	if t.phase == running { // it may come after the step's end
		t.steps[e.Step-1].ready = t.steps[e.Step-1].followed
		t.timeReady(e.Step, t.now())
	}
}

func (e StepEnded) apply(t *transition) {
	if t.steps[e.Step-1].followed {
		e.Fault = cmp.Or(e.Fault, t.assessCache(e))
		t.conclude(e)
	}
}

// conclude closes a step's log and gives the step its result.
func (t *transition) conclude(e StepEnded) {
	step := t.step(e.Step)
	result, notes := step.Result, []string{step.Result.Error}
	if !result.IsOver() { // else an earlier runner knew the result, and only the log was missing
		result, notes[0] = t.judge(step, e)
		result.Started, result.Stopped = cmp.Or(step.Result.Started, t.facts.Now), t.facts.Now
	}
	t.explainClosed(e.Step, result)
	if result.Status != drone.StatusPassing && !step.Detached {
		notes = slices.Concat(t.deaths, notes)
	}
	for _, text := range slices.DeleteFunc(notes, func(text string) bool { return text == "" }) {
		t.do(Note{Step: e.Step, Text: text, Alert: true})
	}
	t.timeEnd(e.Step, record.UseOf(e.Used), t.steps[e.Step-1].past)
	t.steps[e.Step-1], t.Record.Steps[e.Step-1].Used = progress{behind: t.steps[e.Step-1].behind}, cmp.Or(record.UseOf(e.Used), step.Used)
	t.Record.Steps[e.Step-1].Retried = max(e.Retried, step.Retried)
	t.do(CloseLog{Step: e.Step, Used: e.Used})
	t.setResult(e.Step, result)
}

// judge gives a step's result, and the note for its log.
func (t *transition) judge(step record.Step, e StepEnded) (result record.Result, note string) {
	if step.Open != nil {
		return t.judgeOpen(step, e)
	}
	fault := t.considerKill(step, e)
	switch {
	case e.Dismissed:
		return record.Result{Status: drone.StatusPassing}, ""
	case fault != nil && fault.OfPod && fault.Reason == failure.OutOfMemory:
		t.abort(fault)
		return stoppedForKill(t.stop), t.stop.Error()
	case fault != nil && fault.OfPod:
		t.abort(fault)
		return resultOf(t.stop, e.ExitCode), t.stop.Error()
	case step.Detached && (fault == nil || fault.Reason == failure.OutOfMemory):
		note = fmt.Sprintf("service %q ended early, with exit code %d.", step.Name, e.ExitCode)
		if fault != nil {
			note = fault.Error()
		}
		if t.Record.Rerun.Due == nil { // else the steps are stopped with the same words
			t.deaths = append(t.deaths, note)
		}
		// Only a service that was waited for in vain fails the stage. Any other may not be needed any more.
		if step.ReadyWithin == 0 || t.steps[e.Step-1].ready {
			result = resultOf(fault, e.ExitCode)
			if result.ExitCode == plan.ExitEarly {
				result.Status = drone.StatusFailing // only a step can end the stage
			}
			result.Ignored = true
			return result, note
		}
		fault = cmp.Or(fault, failure.EndedUnready(step.Name, e.ExitCode))
	}
	result = resultOf(fault, e.ExitCode)
	result.Ignored = plan.OnFail(step.OnFail) == plan.FailIgnore
	if fault != nil {
		note = fault.Error()
	}
	return result, note
}
