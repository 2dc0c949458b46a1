package schedule

import (
	"cmp"
	"slices"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// This file holds back a step that must not run twice, until no successor would run the stage again.
// That takes one write of the Lease. A write of the pod would delay the kubelet, so a successor that
// has only the pod's record does not rely on it, and asks the pod which steps have begun.

// SaveGuard writes the record to the Lease, if there is one. It runs beside the steps.
type SaveGuard struct{ action }

// GuardSaved answers SaveGuard. Fault is nil if the Lease has the record.
type GuardSaved struct{ Fault *failure.Failure }

// saving is how far a write of the record has come.
type saving int

const (
	notSaved saving = iota
	beingSaved
	saved
)

// guardFirstSteps rules out reruns before the pod is made, if a step that must not run twice starts with it.
func (t *transition) guardFirstSteps() {
	for _, step := range t.Record.Steps {
		if step.Once && !step.Waits() {
			t.forbidReruns(step)
			t.pod.guard = saved // the pod gets its Secrets only after a Save
		}
	}
}

func (t *transition) forbidReruns(step record.Step) {
	t.Record.Rerun.ForbiddenBy = cmp.Or(t.Record.Rerun.ForbiddenBy, step.Name)
}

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
	t.forbidReruns(step)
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

// catchUpGuard adds to a record that may lag what the pod says of the pending steps.
func (t *transition) catchUpGuard(begun []bool) {
	if !t.Record.Rerun.MayLag {
		return
	}
	t.Record.Rerun.MayLag = false
	for i, step := range t.Record.Steps {
		if status := step.Result.Status; step.Once && (status == drone.StatusRunning || status == drone.StatusPending && begun[i]) {
			t.forbidReruns(step)
		}
	}
}

// isGuardInDoubt reports whether a step that must not run twice may have begun, though the record does not say so.
func (s State) isGuardInDoubt() bool {
	return s.Record.Rerun.MayLag && slices.ContainsFunc(s.Record.Steps, func(step record.Step) bool { return step.Once })
}

// cannotHaveBegun goes by the record, where that cannot lag for the step.
func (s State) cannotHaveBegun(step record.Step) bool {
	return step.Once && s.Record.Rerun.ForbiddenBy == "" && !s.Record.Rerun.MayLag
}
