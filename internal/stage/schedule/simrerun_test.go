package schedule_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// simAttempt is what has happened in the attempt whose steps the server was last given.
type simAttempt struct {
	number int
	// lost means that a pod of it was taken away, and failedFirst that the server had a step's failure by then.
	lost, failedFirst bool
	// guarded means that a step with rerun: false has had its turn.
	guarded, retired bool
	// kill names the first victim of the node's lack of memory, and outgrown means that it could not have been larger.
	kill     string
	outgrown bool
	// fallbacks are the most that any record has had.
	fallbacks record.Fallbacks
}

// losePod deletes the pod, stops it where it stands, or has it pass its own disk limit.
func (w *world) losePod(pod *object) {
	w.excused = true
	switch kind := pick(w, failure.Deleted, failure.Deleted, failure.NodeLost, failure.Preempted, failure.Evicted); {
	case kind == failure.Deleted || kind == failure.NodeLost:
		pod.gone, pod.cutOff, pod.lastTrace = true, kind == failure.NodeLost, !w.hasLeases
		pod.stopped = pod.stopped || !pod.cutOff
		pod.fault = cmp.Or(pod.fault, failure.PodLost(kind, "the pod is gone."))
		if pod.lastTrace && w.oneIn(2) {
			pod.state = pod.firstState // a watch may miss the last changes
		}
	case !pod.placed || pod.fault != nil:
		return
	case kind == failure.Preempted:
		pod.fault, pod.stopped = failure.PodLost(kind, "the pod was preempted."), true
	default:
		pod.fault, pod.stopped = failure.New(kind, "the pod passed its own disk limit.", ""), true
		pod.fault.TakenAway = w.planted == rerunsOwnEviction
		w.log("%s is evicted for its own limit", pod.name)
		return
	}
	w.log("%s is lost: %s", pod.name, pod.fault)
	if !w.attempt.lost && w.attempt.kill == "" {
		w.attempt.failedFirst = w.hasReportedFailure()
	}
	w.attempt.lost = true
}

func (w *world) hasReportedFailure() bool {
	return slices.ContainsFunc(w.steps, func(s *simStep) bool { return schedule.FailsStage(s.reported) || s.opened })
}

// reclaim takes a pod while its steps run, as from a spot node. The runner may have been on that node too.
func (w *world) reclaim(pod *object) func(*task) {
	return func(t *task) {
		begun := 1 + w.random.IntN(len(w.steps))
		t.await(func() bool { return pod.gone || pod.begun() >= begun })
		w.sleep(t, pick(w, 0, 0, time.Second))
		if w.livePod() != pod {
			return
		}
		if r := w.holder; w.oneIn(3) && !r.exited && (w.hasLeases || !r.removing) {
			w.log("%s crashes", r.name)
			r.exited = true
			w.crashes++
		}
		w.losePod(pod)
	}
}

func (r *runner) attempt() int { return r.state.Record.Rerun.Attempt() }

func (r *runner) saveGuard(t *task) schedule.Event {
	if r.w.planted != startsBeforeSave {
		r.write(t, r.object)
	}
	return schedule.GuardSaved{}
}

func (r *runner) retire(t *task) schedule.Event {
	t.await(func() bool { return r.unreported == 0 })
	if !r.may(t, "retires the steps", &r.unfenced) || r.interrupted {
		return r.failed()
	}
	for _, step := range r.state.Record.Steps {
		if !step.Result.IsOver() {
			r.w.violate("%s stays %s in an attempt that has ended", step.Name, step.Result.Status)
		}
	}
	r.w.attempt.retired = r.w.attempt.retired || r.attempt() == r.w.attempt.number
	return schedule.Retired{Cost: &record.Cost{}}
}

// beginAttempt checks a rerun when the server gets its steps.
func (w *world) beginAttempt(rerun record.Rerun) {
	switch was := w.attempt; {
	case rerun.Attempt() == was.number:
		return
	case rerun.Attempt() != was.number+1 || rerun.EarlierSteps() != was.number*len(w.steps):
		w.violate("attempt %d follows attempt %d, after %d steps", rerun.Attempt(), was.number, rerun.EarlierSteps())
	case was.number > w.reruns:
		w.violate("the stage runs again more than %d times", w.reruns)
	case !was.lost && was.kill == "":
		w.violate("the stage runs again without cause")
	case !was.lost && was.outgrown:
		w.violate("the stage runs again at a size that it has outgrown")
	case was.failedFirst && w.crashes == 0: // a crash may take the news of a failure with it
		w.violate("the stage runs again after a failure")
	case !was.retired:
		w.violate("the steps of attempt %d are not marked as such", was.number)
	}
	if was := w.attempt; !was.lost {
		w.reached = append(w.reached, "a rerun after "+was.kill+" kill")
	}
	w.attempt, w.reached = simAttempt{number: rerun.Attempt()}, append(w.reached, "attempt "+string(rune('0'+rerun.Attempt())))
	for _, step := range w.steps {
		step.runs, step.reported, step.killed, step.killedAtLimit, step.opened = 0, record.Result{}, false, false, false
	}
}

// countRun holds a step with rerun: false to its promise, also in a pod that runs on, on a lost node.
func (w *world) countRun(pod *object, step *simStep) {
	for _, other := range w.steps {
		if other.Once && other.lastAttempt != 0 && other.lastAttempt != pod.attempt {
			w.violate("%s ran in attempt %d, though %s ran in attempt %d with rerun: false", step.Name, pod.attempt, other.Name, other.lastAttempt)
		}
	}
	step.lastAttempt = pod.attempt
	w.checkNotification(pod, step)
	if pod.attempt != w.attempt.number && step.Once {
		w.violate("%s began with rerun: false in an attempt that is over", step.Name)
	}
}

// judgeReruns checks that a lost pod ends a stage only where something stands in the way of a rerun.
func (w *world) judgeReruns() {
	lost := slices.Contains([]failure.Reason{failure.Deleted, failure.NodeLost, failure.Preempted}, w.stage.reason) ||
		isKill(w.stage.reason) && w.attempt.kill != "" && !w.attempt.outgrown
	guarded := w.attempt.guarded || slices.ContainsFunc(w.steps, func(s *simStep) bool { return s.Once && !s.Gated })
	if lost && w.hasLeases && w.attempt.number <= w.reruns && !guarded && !w.hasOwnFailure() && !w.isOverdue {
		w.violate("the stage does not run again after attempt %d of %d", w.attempt.number, w.reruns+1)
	}
	if w.attempt.number > 1 && w.stage.status == drone.StatusPassing {
		w.reached = append(w.reached, map[bool]string{true: "a rerun passes", false: "a rerun passes without a Lease"}[w.hasLeases])
	}
}

// hasOwnFailure reports whether a step has run that fails its stage with no help from the cluster, or has stayed open.
func (w *world) hasOwnFailure() bool {
	return slices.ContainsFunc(w.steps, func(s *simStep) bool {
		return s.opened || s.runs > 0 && (s.exitCode == 1 || s.killedAtLimit) && !s.Detached && plan.OnFail(s.OnFail) != plan.FailIgnore
	})
}
