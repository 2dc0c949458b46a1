package schedule

import (
	"slices"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// This file runs a stage again after its node has killed a process for lack of memory. The pod outlives
// such a kill, so it is given up only for a rerun. Otherwise the step fails as after any other kill.

// considerKill gives the fault with which a step ends, and stops the attempt if another is to follow.
// It comes before the step has a result, so neither "failure: ignore" nor a step that runs on failure sees one.
func (t *transition) considerKill(step record.Step, e StepEnded) *failure.Failure {
	kill := e.Fault
	if kill == nil {
		kill = e.ServiceKill
	}
	if kill == nil || !kill.TakenAway || kill.OfPod || t.final != nil || t.Record.Rerun.Attempts() == 1 || step.Detached && !t.hasWorkLeft() {
		return e.Fault
	}
	if t.Record.Rerun.Due == nil {
		if obstacle := t.obstacle(kill); obstacle != "" {
			return t.denyAfterKill(e, obstacle)
		}
		t.abort(failure.PodLost(kill.Reason, kill.Cause))
	}
	switch {
	case t.Record.Rerun.Due == nil: // the attempt had ended for good before
		return e.Fault
	case e.Fault == nil:
		return t.stop
	}
	return kill.WithRerun(t.attempts(""))
}

func (t *transition) denyAfterKill(e StepEnded, obstacle failure.Obstacle) *failure.Failure {
	if e.Fault != nil {
		return t.deny(e.Fault, obstacle)
	}
	if len(t.deaths) == 0 { // else the service has ended, and its note says why
		t.do(Note{Step: e.Step, Text: t.deny(&failure.Failure{}, obstacle).Error(), Alert: true})
	}
	return nil
}

// hasWorkLeft reports whether a step has yet to end that could need a service.
func (s State) hasWorkLeft() bool {
	return slices.ContainsFunc(s.Record.Steps, func(step record.Step) bool { return !step.Detached && !step.Result.IsOver() })
}

// checkWaitingSteps gives up a pod in which a step was killed before its turn, ahead of any step that would rule out a rerun.
// A container that waits requests little, so the kernel picks it before one that is within a larger request.
func (t *transition) checkWaitingSteps() {
	for _, number := range t.facts.Pod.KilledByNode {
		if t.stop != nil || !t.awaitsTurn(number) {
			continue
		}
		if loss := failure.KilledWaiting(t.step(number).Name); t.obstacle(loss) == "" {
			t.abort(loss)
		}
	}
}

func (s State) awaitsTurn(number int) bool {
	step := s.step(number)
	return step.Result.Status == drone.StatusPending && !s.steps[number-1].followed && s.wants(step)
}

// stoppedForKill is the result of a step that was stopped for a kill in another, which says nothing of its own memory.
func stoppedForKill(stop *failure.Failure) record.Result {
	return resultOf(failure.New(failure.StepFailed, stop.Cause, stop.Cure), 0)
}
