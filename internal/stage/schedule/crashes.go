package schedule

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// This file tells a stage that crashes its runners from one that only outlives them. A successor
// does again all that the runner before it did: it compiles the stage, reads its logs from their
// start, and stores those that have ended. If it lives through that, the stage was not the cause.

// MaxCrashes ends a stage of whose runners so many in a row have crashed before they caught up with it.
const MaxCrashes = 4

// probation covers what the runner does in the background with what it has read. It is short, so
// that a runner which is killed again and again for another reason still clears its stages.
const probation = time.Second

type (
	// EndIsolation says that the stage is no suspect any more.
	EndIsolation struct{ action }
)

type (
	// StepCaughtUp means that an inherited step's log has been read as far as any earlier runner can have.
	StepCaughtUp   struct{ Step int }
	probationEnded struct{}
)

// IsSuspect reports whether one more crash would end the stage. A runner takes such stages
// over one at a time, or the one that crashes it would take all the others with it.
func (s State) IsSuspect() bool { return s.Record.Crashes >= MaxCrashes-1 }

// firstLoad ends a stage that has had too many crashes, and leaves out more of it with each one that follows.
func (s *State) firstLoad() Load {
	if s.Record.Crashes < MaxCrashes {
		return Load{}
	}
	s.final = failure.Orphan(fmt.Sprintf("%d runners in a row have crashed before they had caught up with it", s.Record.Crashes))
	s.stop = cmp.Or(s.stop, s.final)
	return Load{Bare: true, NoOutput: s.Record.Crashes > MaxCrashes}
}

// isCaughtUp reports whether the stage goes on, and each inherited log has been read up to the present, or stored.
func (s State) isCaughtUp() bool {
	for i, step := range s.steps {
		if step.behind && !s.Record.Steps[i].Receipt.Closed {
			return false
		}
	}
	return (s.phase == starting || s.phase == running) && !s.interrupted
}

func (t *transition) considerProbation() {
	if t.Record.Crashes > 0 && !t.onProbation && t.isCaughtUp() {
		t.onProbation = true
		t.do(SetAlarm{After: probation, Then: probationEnded{}})
	}
}

func (e StepCaughtUp) apply(t *transition) {
	t.do(SaveNow{})             // the step has been reported again, and a receipt that lags costs the next successor a read
	if e.Step <= len(t.steps) { // it may come after the attempt's end
		t.steps[e.Step-1].behind = false
	}
}

func (probationEnded) apply(t *transition) {
	t.onProbation = false
	if t.Record.Crashes > 0 && t.isCaughtUp() {
		t.Record.Crashes = 0
		t.do(SaveNow{})
		t.do(EndIsolation{})
	}
}
