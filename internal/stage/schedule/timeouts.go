package schedule

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// This file keeps a step's timeout where its launcher does not, and the time that a service has to get ready.

type (
	// SetAlarm gives the event Then, After a while.
	SetAlarm struct {
		action
		After time.Duration
		Then  Event
	}
	// StopStep ends a step's container, and is answered only by StopRefused.
	StopStep struct {
		action
		Step int
	}
	// FailStep has a RunStep end for the given reason, unless its container has ended by itself.
	FailStep struct {
		action
		Step int
		Why  *failure.Failure
	}
)

// These are about a step in the pod of that number.
type (
	// StepRunning means that a step is past its wait, and has run For so long.
	StepRunning struct {
		Pod, Step int
		For       time.Duration
	}
	// StopRefused means that the cluster does not let the step be stopped.
	StopRefused struct {
		Pod, Step int
		Refusal   *failure.Failure
	}
	stepTimeUp  struct{ pod, step int }
	readyTimeUp struct{ pod, step int }
)

func (s State) isFollowing(pod, step int) bool {
	return s.phase == running && pod == s.pod.number && s.steps[step-1].followed
}

func (e StepRunning) apply(t *transition) {
	if !t.isFollowing(e.Pod, e.Step) {
		return
	}
	t.timeRunning(e)
	step := t.step(e.Step).Planned(e.Step)
	switch timeUp := (stepTimeUp{e.Pod, e.Step}); {
	case step.Timeout == 0:
	case step.Token == "":
		t.do(SetAlarm{After: step.Timeout - e.For, Then: timeUp})
	default: // a script's launcher keeps the timeout of each try, unless the step has hindered it
		t.do(SetAlarm{After: time.Duration(step.Retries+1) * (step.Timeout + script.MaxTryOverhead), Then: timeUp})
	}
	if step.ReadyWithin > 0 {
		t.do(SetAlarm{After: step.ReadyWithin, Then: readyTimeUp{e.Pod, e.Step}})
	}
}

func (e stepTimeUp) apply(t *transition) {
	if t.isFollowing(e.pod, e.step) && t.step(e.step).Open == nil {
		t.do(StopStep{Step: e.step})
	}
}

func (e StopRefused) apply(t *transition) {
	if t.isFollowing(e.Pod, e.Step) {
		t.do(FailStep{Step: e.Step, Why: failure.Unstoppable(t.step(e.Step).Planned(e.Step), e.Refusal)})
	}
}

func (e readyTimeUp) apply(t *transition) {
	if t.isFollowing(e.pod, e.step) && !t.steps[e.step-1].ready {
		step := t.step(e.step).Planned(e.step)
		t.do(FailStep{Step: e.step, Why: failure.SlowService(step, step.ReadyWithin)})
	}
}
