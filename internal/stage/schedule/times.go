package schedule

import (
	"cmp"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// This file keeps the record's account of the stage's time. No decision depends on it.

// StepPulling means that a step in the pod of that number has had its turn, and that its image holds it up.
type StepPulling struct {
	Pod, Step int
	// Words have their secrets masked.
	Words string
}

func (t *transition) now() timeline.Moment { return timeline.Moment(t.facts.Now*1000 + t.facts.Millis) }

// beginTimes comes with a stage's first event in each runner.
func (t *transition) beginTimes() {
	t.Record = t.Record.WithTimes(t.now())
	if t.inherited {
		t.heldAt = min(cmp.Or(t.heldAt, t.now()), t.now())
		t.Record.Times = t.Record.Times.TakeOver(t.heldAt, t.now())
	}
}

// enter notes what the whole stage does from now on, and has that saved for whoever looks at the stage.
func (t *transition) enter(kind timeline.Kind, detail string) {
	before := t.Record.Times.Current()
	t.Record.Times = t.Record.Times.Enter(kind, t.now(), detail)
	if now := t.Record.Times.Current(); now != before {
		t.do(SaveSoon{OrPod: now.Detail != "" || before.Detail != ""}) // an ordinary start has no detail
	}
}

// leaveWait ends a phase of that kind, if the stage is in one.
func (t *transition) leaveWait(kind, next timeline.Kind) {
	if t.Record.Times.Current().Kind == kind {
		t.enter(next, "")
	}
}

// timeStart goes by a look at a pod that has not started.
func (t *transition) timeStart(e PodSeen) {
	kind, detail := timeline.Start, ""
	if !e.HasNode {
		kind = timeline.Node
	}
	if e.Wait != nil {
		kind, detail = cmp.Or(e.HeldBy, kind), e.Wait.Cause
	}
	if kind == timeline.Node && t.pod.wait.isQueued() {
		detail = e.NoRoom.Cause
	}
	// The scheduler has yet to look at a pod that replaces one which it has refused.
	if current := t.Record.Times.Current(); detail == "" && current.Kind == kind {
		return
	}
	t.enter(kind, detail)
}

func (t *transition) times(step int) *timeline.StepLog { return &t.Record.Steps[step-1].Times }

// timeTurn puts the turn of a step that the record has missed at the last sign of the runner that gave it.
func (t *transition) timeTurn(run RunStep) {
	switch times := t.times(run.Step); {
	case times.Turn != 0:
	case run.Inherited:
		times.Turn = t.heldAt
	default:
		times.Turn = t.now()
	}
}

func (t *transition) timeRunning(e StepRunning) {
	times, began := t.times(e.Step), t.now()
	if times.Began != 0 {
		return
	}
	if times.Turn <= t.heldAt { // it may have run while the stage had no runner
		began = max(began.Add(-e.For), times.Turn)
	}
	times.Began = began
	t.do(SaveSoon{OrPod: times.Pull != ""})
}

func (e StepPulling) apply(t *transition) {
	if t.isFollowing(e.Pod, e.Step) && t.times(e.Step).Began == 0 {
		*t.times(e.Step) = t.times(e.Step).WithPull(e.Words)
		t.do(SaveSoon{OrPod: true})
	}
}

func (t *transition) timeReady(step int, at timeline.Moment) {
	if times := t.times(step); times.Ready == 0 && t.step(step).ReadyWithin > 0 {
		times.Ready = at
		t.do(SaveSoon{})
	}
}

// timeEnd takes how long a step has run from the step itself, where the runner has seen its start or its end late.
func (t *transition) timeEnd(number int, used *record.Use, endedUnseen bool) {
	times := t.times(number)
	if times.Ended != 0 {
		return
	}
	times.Ended = t.now()
	if used == nil || used.Elapsed < 0 || t.step(number).Open != nil {
		if endedUnseen {
			times.Began = cmp.Or(times.Began, times.Turn)
		}
		return
	}
	ran := time.Duration(used.Elapsed) * time.Millisecond
	if t.step(number).Waits() {
		ran = min(ran, times.Ended.Sub(times.Turn))
	}
	if endedUnseen {
		times.Began = cmp.Or(times.Began, times.Turn)
		times.Ended = min(times.Ended, times.Began.Add(ran))
		return
	}
	times.Began = min(cmp.Or(times.Began, times.Ended), times.Ended.Add(-ran))
}

// HasLastLog reports whether the stage's log ends with that of a step which has just ended. Services do not count.
func (s State) HasLastLog(number int) bool {
	step := s.step(number)
	if step.Detached || s.hasWorkLeft() || s.Record.Rerun.Due != nil {
		return false
	}
	for i, other := range s.Record.Steps {
		if !other.Detached && cmp.Or(cmp.Compare(other.Times.Ended, step.Times.Ended), cmp.Compare(i+1, number)) > 0 {
			return false
		}
	}
	return true
}
