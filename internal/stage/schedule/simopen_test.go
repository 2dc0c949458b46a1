package schedule_test

import (
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// makeDebugBuild has each step that fails stay open, some for longer than the runner allows a step with a timeout.
func (w *world) makeDebugBuild() {
	pick(w, w.steps...).exitCode = 1
	for _, s := range w.steps {
		s.StaysOpen = !s.Detached
		if !s.StaysOpen || s.exitCode != 1 {
			continue
		}
		s.openFor = time.Second + w.upTo(4*time.Second)
		if s.Timeout > 0 { // its launcher keeps it
			s.Token, s.length, s.openFor = "token", time.Duration(s.Timeout)*time.Second, s.openFor+pick(w, 0, script.MaxTryOverhead)
		}
		s.length += s.openFor
	}
}

// awaitOpen tells of a step's failure once its log has it. A successor reads that log again.
func (r *runner) awaitOpen(t *task, number int, stopped func() bool) {
	w, pod, i := r.w, r.pod, number-1
	if w.steps[i].openFor == 0 {
		return
	}
	hasOpened := func() bool {
		return !pod.opens[i].IsZero() && !w.now.Before(pod.opens[i]) && !pod.ends[i].Before(pod.opens[i])
	}
	t.await(func() bool { return hasOpened() || w.hasEnded(pod, i) || stopped() })
	if !hasOpened() || pod.gone || pod.fault != nil {
		return
	}
	opened := schedule.StepOpened{Pod: r.podNumber, Step: number, ExitCode: w.steps[i].exitCode}
	if w.steps[i].Timeout > 0 {
		opened.Fault = failure.StepTimedOut(plan.Step{Name: w.steps[i].Name})
	}
	r.send(opened)
}

// noteOpen comes when a runner has heard of an open step. From then on a person may be in it.
func (r *runner) noteOpen(e schedule.StepOpened) {
	if r.attempt() != r.w.attempt.number || r.state.Record.Steps[e.Step-1].Open == nil {
		return
	}
	r.w.steps[e.Step-1].opened = true
	if claim := r.pod.claim; claim != nil && !r.w.copiesCache {
		claim.entered = true
	}
}

// remembersOpenSteps is false where the news of one may have been lost, with a runner or with a pod that had the only record.
func (w *world) remembersOpenSteps() bool {
	return w.crashes == 0 && (w.hasLeases || !w.attempt.lost)
}

func (w *world) inheritOpenSteps(steps []record.Step) []record.Step {
	steps = slices.Clone(steps)
	for i, step := range steps {
		if step.Open == nil || step.Result.IsOver() {
			continue
		}
		w.reached = append(w.reached, "an open step is inherited")
		if w.planted == forgetsOpenStep {
			steps[i].Open = nil
		}
	}
	return steps
}

// checkOpenResult checks that nothing which closes a step changes its result.
func (r *runner) checkOpenResult(a schedule.ReportStep) {
	w, step := r.w, r.w.steps[a.Step-1]
	if !step.opened || !a.Result.IsOver() || r.attempt() != w.attempt.number || !w.remembersOpenSteps() {
		return
	}
	if r.pod == nil || r.pod.fault != nil {
		w.reached = append(w.reached, "an open step loses its pod")
	}
	want := record.Result{Status: drone.StatusFailing, ExitCode: step.exitCode, Ignored: plan.OnFail(step.OnFail) == plan.FailIgnore}
	if step.Timeout > 0 {
		want.ExitCode = 124
	}
	if got := a.Result; got.Status != want.Status || got.ExitCode != want.ExitCode || got.Ignored != want.Ignored {
		w.violate("%s has stayed open, and then ends as %+v", step.Name, got)
	}
}
