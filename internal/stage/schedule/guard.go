package schedule

import (
	"cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// This file holds back a step that must not run twice, until no successor would run the stage again.

// SaveGuard writes the record to the Lease and to the pod, as a successor may go by either. It runs beside the steps.
type SaveGuard struct{ action }

// GuardSaved answers SaveGuard. Fault is nil if both have the record.
type GuardSaved struct{ Fault *failure.Failure }

// saving is how far a write of the record has come.
type saving int

const (
	notSaved saving = iota
	beingSaved
	saved
)

// guard has a step that must not run twice rule out reruns. It reports whether the step has to wait for the record to say so.
func (t *transition) guard(run RunStep) (held bool) {
	step := t.step(run.Step)
	if !step.Once || run.Mode != Start || t.stop != nil {
		return false
	}
	if t.pod.fault != nil {
		t.halt(t.pod.fault)
		return false
	}
	t.Record.Rerun.ForbiddenBy = cmp.Or(t.Record.Rerun.ForbiddenBy, step.Name)
	if t.pod.guard == notSaved {
		t.pod.guard = beingSaved
		t.do(SaveGuard{})
	}
	return t.pod.guard != saved
}

// After a fault the stage is interrupted, so the steps that were held only end.
func (e GuardSaved) apply(t *transition) {
	t.pod.guard = saved
	if e.Fault != nil && !t.interrupted {
		t.halt(e.Fault)
	}
	for i, step := range t.steps {
		if step.held != nil {
			t.steps[i].held = nil
			t.do(*step.held)
		}
	}
}
