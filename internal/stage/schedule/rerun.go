package schedule

import (
	"cmp"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// This file runs a stage again after the loss of its pod. The attempt first ends as any
// stage that is cut short, so that each step has its log and result. Then, in place of the
// report, its steps are retired and its pod is removed, and the stage begins as if just accepted.

// The actions of a rerun.
type (
	// Retire is a job. It marks the steps on the server as an earlier attempt's, and lifts the Interrupt that ended them.
	Retire struct{ action }
	// Reload is a job. It is Load for a new attempt, and forgets all of the last one's pod.
	Reload struct{ action }
	// DenyRerun counts a loss after which a stage that is allowed reruns does not run again.
	DenyRerun struct {
		action
		Obstacle failure.Obstacle
	}
)

// Retired answers Retire.
type Retired struct{ Cost *record.Cost }

// PodAtRisk comes unasked. It means that the pod of that number works, on a node that is about to go, or that it has overrun.
type PodAtRisk struct {
	Pod int
	Why *failure.Failure
}

// considerRerun comes when a stop first costs the stage a step, so that the step's log can say what follows.
func (t *transition) considerRerun() {
	rerun := &t.Record.Rerun
	if !t.stop.TakenAway || t.final != nil || rerun.Attempts() == 1 {
		return
	}
	if obstacle := t.obstacle(t.stop); obstacle != "" {
		t.stop = t.deny(t.stop, obstacle)
		return
	}
	cause := resultOf(failure.New(t.stop.Reason, t.stop.Cause, ""), 0).Error
	rerun.Due = &record.Loss{Reason: string(t.stop.Reason), Cause: cause, Steps: len(t.Record.Steps)}
	t.stop = t.stop.WithRerun(t.attempts(""))
}

// obstacle is what would keep the stage from running again after such a loss now, or "".
func (t *transition) obstacle(loss *failure.Failure) failure.Obstacle {
	switch rerun := t.Record.Rerun; {
	case rerun.Attempt() == rerun.Attempts():
		return failure.NoAttemptLeft
	case rerun.ForbiddenBy != "":
		return failure.StepHasBegun
	case t.failed(), t.Record.HasStayedOpen():
		return failure.StepHasFailed
	case loss.Outgrown:
		return failure.NoLargerSize
	case !t.mayRerun(), t.isGuardInDoubt():
		return failure.NoLease
	}
	return ""
}

// attempts says where the stage stands, and which step an obstacle concerns.
func (s State) attempts(obstacle failure.Obstacle) failure.Attempts {
	rerun := s.Record.Rerun
	attempts := failure.Attempts{This: rerun.Attempt(), Max: rerun.Attempts()}
	for _, step := range slices.Backward(s.Record.Steps) {
		if obstacle == failure.StepHasBegun && step.Name == rerun.ForbiddenBy || obstacle == failure.StepHasFailed && (FailsStage(step.Result) || step.Open != nil) {
			attempts.Step, attempts.Hazard = step.Name, plan.Hazard(step.Hazard)
		}
	}
	if rerun.Cautious {
		attempts.Hazard = plan.ReleaseBuild
	}
	return attempts
}

func (e PodAtRisk) apply(t *transition) {
	if e.Pod == t.pod.number {
		t.pod.risk = e.Why
	}
}

// leaveNode gives up a pod that is at risk, if the stage can run again. Any other stage may still end in time.
func (t *transition) leaveNode() {
	if t.pod.risk == nil || t.stop != nil {
		return
	}
	switch {
	case t.obstacle(t.pod.risk) == "":
		t.halt(t.pod.risk)
	case t.pod.risk.Reason == failure.OutOfMemory: // an overrun may be past by the time that the obstacle is
		t.pod.risk = nil
	}
}

// mayRerun reports whether no other runner can rerun or end the stage. Without
// a Lease, any number of them may have found the last record of a deleted pod.
func (t *transition) mayRerun() bool { return t.facts.MayReplace && !t.shared }

// deny gives the loss with the reason why no rerun follows it.
func (t *transition) deny(loss *failure.Failure, obstacle failure.Obstacle) *failure.Failure {
	t.do(DenyRerun{Obstacle: obstacle})
	return loss.WithoutRerun(obstacle, t.attempts(obstacle))
}

// denyLate ends a stage whose rerun was decided on, if another runner may have taken it since.
func (t *transition) denyLate(loss record.Loss) {
	if t.final == nil && !t.mayRerun() {
		t.stop = t.deny(failure.PodLost(failure.Reason(loss.Reason), loss.Cause), failure.NoLease)
		t.final = t.stop
	}
}

// towardsRerun does the next job between two attempts, unless the stage has to end or leave.
func (t *transition) towardsRerun(job Action) {
	if t.leave() {
		return
	}
	t.denyLate(*t.Record.Rerun.Due)
	switch {
	case t.final != nil:
		t.stop, t.Record.Stop, t.Record.Rerun.Due = t.final, new(resultOf(t.final, 0)), nil
		t.finish()
	case job == Retire{}:
		t.phase, t.interrupted = retiring, false
		t.do(job)
	case job == Reload{}:
		times := t.Record.Times.Lose(t.now(), t.Record.Rerun.Due.Cause)
		t.State = t.nextAttempt()
		t.Record.Times = times
		t.leaveWait(timeline.Lost, timeline.Pipeline)
		t.do(job)
	case job == RemovePod{}:
		t.removePod("", 0)
	default:
		t.do(job)
	}
}

// The record says why the pod goes before it does, or a successor would not learn what an eviction has taught.
func (e Retired) apply(t *transition) {
	if t.phase == retiring {
		loss := *t.Record.Rerun.Due
		loss.Cost = cmp.Or(loss.Cost, e.Cost) // an earlier runner has seen more of the pod
		t.Record.Rerun.Due, t.afterSave = &loss, RemovePod{}
		t.towardsRerun(Save{})
	}
}

// nextAttempt keeps the stage's start, so that the repository's timeout bounds all attempts together.
func (s State) nextAttempt() State {
	was := s.Record
	next := record.State{Stage: was.Stage, Build: was.Build, Timeout: was.Timeout, BuildStatus: was.BuildStatus, Arrived: was.Arrived}
	next.Rerun = record.Rerun{Max: was.Rerun.Max, Earlier: append(slices.Clip(was.Rerun.Earlier), *was.Rerun.Due)}
	next.Fallbacks = was.Fallbacks.ForRerun(*was.Rerun.Due)
	return State{Record: next, rules: s.rules, inherited: s.inherited, pod: podState{number: s.pod.number}}
}
