package schedule_test

import (
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// starve has the kernel kill one container of a pod: a step, a service, or one that waits. A step may also have reached its own limit.
// One that fails for lack of room in its cache counts as killed too, as the same rules decide on a rerun.
func (w *world) starve(pod *object) func(*task) {
	return func(t *task) {
		begun := 1 + w.random.IntN(len(w.steps))
		t.await(func() bool { return pod.gone || pod.begun() >= begun })
		w.sleep(t, pick(w, 0, 0, time.Second))
		i := w.random.IntN(len(w.steps))
		step, waits := w.steps[i], pod.ends[i].IsZero()
		if w.livePod() != pod || pod.fault != nil || pod.attempt != w.attempt.number || w.hasEnded(pod, i) || w.isOver() {
			return
		}
		atLimit := !waits && w.oneIn(4)
		kill := &failure.Failure{Reason: failure.OutOfMemory, Cause: step.Name + " was killed.", TakenAway: !atLimit || w.planted == rerunsOwnLimit}
		kill.Outgrown = !waits && pod.attempt > 1 && w.oneIn(3)
		fills := !waits && !atLimit && !step.Detached && !step.StaysOpen && w.mountsClaim(pod, i+1) && w.oneIn(2)
		if fills {
			kill = failure.FilledCache(step.Name, false)
		}
		w.log("%s is killed in %s: at its limit %v, outgrown %v", step.Name, pod.name, atLimit, kill.Outgrown)
		pod.kills, step.killed = map[int]*failure.Failure{i: kill}, true
		if !waits {
			pod.ends[i] = w.now
		}
		switch {
		case atLimit:
			step.killedAtLimit = true
		case fills:
			w.attempt.kill = "a full cache's"
		case waits:
			w.attempt.kill = "a waiting step's"
		case step.Detached:
			w.attempt.kill, w.attempt.outgrown = "a service's", kill.Outgrown
		default:
			w.attempt.kill, w.attempt.outgrown = "a step's", kill.Outgrown
		}
		if !w.attempt.lost && !atLimit {
			w.attempt.failedFirst = w.hasReportedFailure()
		}
	}
}

func isKill(reason failure.Reason) bool {
	return reason == failure.OutOfMemory || reason == failure.CacheFull
}

// failsByKill is false of a step that was killed while it waited, and whose turn never came.
func (s *simStep) failsByKill() bool {
	return s.killed && (s.runs > 0 || s.reported.Status != drone.StatusSkipped)
}

func (w *world) killedWaiting(pod *object) (numbers []int) {
	for i := range pod.kills {
		if pod.ends[i].IsZero() && w.planted != hidesWaitingKill {
			numbers = append(numbers, i+1)
		}
	}
	return numbers
}

func (w *world) serviceKill(pod *object) *failure.Failure {
	for i, kill := range pod.kills {
		if w.steps[i].Detached && kill.TakenAway {
			return kill
		}
	}
	return nil
}

// checkNotification notes a step that runs for its stage's failure. No attempt may follow that.
func (w *world) checkNotification(pod *object, step *simStep) {
	if plan.When(step.When) == plan.OnFailure && pod.attempt == w.attempt.number {
		w.attempt.failedFirst = true
	}
}

// checkGuardIsNeeded checks that reruns are not ruled out in a pod which cannot pass any more.
func (r *runner) checkGuardIsNeeded() {
	w, rerun := r.w, r.state.Record.Rerun
	if r.pod == nil || !w.hasLeases || w.crashes > 0 || w.attempt.guarded || rerun.Attempt() == rerun.Attempts() || w.hasOwnFailure() {
		return
	}
	for i := range r.pod.kills {
		step := r.state.Record.Steps[i]
		if r.pod.ends[i].IsZero() && step.Name == rerun.ForbiddenBy && step.Name != r.state.Record.Steps[r.state.Lead()-1].Name {
			w.violate("%s rules out a rerun, though it was killed before its turn", step.Name)
		}
	}
}
