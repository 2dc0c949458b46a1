package schedule

import (
	"cmp"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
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
	// DenyRerun counts a lost pod that ends a stage which is allowed reruns.
	DenyRerun struct {
		action
		Obstacle failure.Obstacle
	}
)

// Retired answers Retire.
type Retired struct{ Cost *record.Cost }

// NodeLeaving comes unasked. It means that the pod of that number works, on a node that is about to go.
type NodeLeaving struct {
	Pod int
	Why *failure.Failure
}

// cannotHaveBegun goes by the record, which never lags for such a step.
func (s State) cannotHaveBegun(step record.Step) bool {
	return step.Once && s.Record.Rerun.ForbiddenBy == ""
}

// considerRerun comes when a stop first costs the stage a step, so that the step's log can say what follows.
func (t *transition) considerRerun() {
	rerun := &t.Record.Rerun
	if !t.stop.TakenAway || t.final != nil || rerun.Attempts() == 1 {
		return
	}
	obstacle, attempts := t.obstacle()
	if obstacle != "" {
		t.deny(obstacle, attempts)
		return
	}
	cause := resultOf(failure.New(t.stop.Reason, t.stop.Cause, ""), 0).Error
	rerun.Due = &record.Loss{Reason: string(t.stop.Reason), Cause: cause, Steps: len(t.Record.Steps)}
	t.stop = t.stop.WithRerun(attempts)
}

// obstacle is what would keep the stage from running again if it lost its pod now, or "".
func (t *transition) obstacle() (failure.Obstacle, failure.Attempts) {
	rerun := t.Record.Rerun
	attempts := failure.Attempts{This: rerun.Attempt(), Max: rerun.Attempts(), Step: rerun.ForbiddenBy, Cautious: rerun.Cautious}
	switch failed := slices.IndexFunc(t.Record.Steps, func(step record.Step) bool { return FailsStage(step.Result) }); {
	case attempts.This == attempts.Max:
		return failure.NoAttemptLeft, attempts
	case rerun.ForbiddenBy != "":
		return failure.StepHasBegun, attempts
	case failed >= 0:
		attempts.Step = t.Record.Steps[failed].Name
		return failure.StepHasFailed, attempts
	case !t.mayRerun():
		return failure.NoLease, attempts
	}
	return "", attempts
}

func (e NodeLeaving) apply(t *transition) {
	if e.Pod == t.pod.number {
		t.pod.nodeLeaving = e.Why
	}
}

// leaveNode gives up a pod whose node is about to go, if the stage can run again. Any other stage may still end in time.
func (t *transition) leaveNode() {
	if t.pod.nodeLeaving == nil || t.stop != nil {
		return
	}
	if obstacle, _ := t.obstacle(); obstacle == "" {
		t.halt(t.pod.nodeLeaving)
	}
}

// mayRerun reports whether no other runner can rerun or end the stage. Without
// a Lease, any number of them may have found the last record of a deleted pod.
func (t *transition) mayRerun() bool { return t.facts.MayReplace && !t.shared }

func (t *transition) deny(obstacle failure.Obstacle, attempts failure.Attempts) {
	t.stop = t.stop.WithoutRerun(obstacle, attempts)
	t.do(DenyRerun{Obstacle: obstacle})
}

// denyLate ends a stage whose rerun was decided on, if another runner may have taken it since.
func (t *transition) denyLate(loss record.Loss) {
	if t.final == nil && !t.mayRerun() {
		t.stop = failure.PodLost(failure.Reason(loss.Reason), loss.Cause)
		t.deny(failure.NoLease, failure.Attempts{})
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
		t.State = t.nextAttempt()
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
// It is sized anew, so of the fallbacks it keeps only that for the cache.
func (s State) nextAttempt() State {
	was := s.Record
	next := record.State{Stage: was.Stage, Timeout: was.Timeout, BuildStatus: was.BuildStatus, Arrived: was.Arrived}
	next.Rerun = record.Rerun{Max: was.Rerun.Max, Earlier: append(slices.Clip(was.Rerun.Earlier), *was.Rerun.Due)}
	if dropped, found := was.Fallbacks.Find(record.NoCache); found {
		next.Fallbacks = record.Fallbacks{dropped}
	}
	return State{Record: next, rules: s.rules, inherited: s.inherited, pod: podState{number: s.pod.number}}
}
