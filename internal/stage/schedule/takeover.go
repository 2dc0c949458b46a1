package schedule

import (
	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// carryOn picks up a stage whose steps another runner has announced.
func (t *transition) carryOn(e Loaded) {
	t.outline, t.pod.gone, t.shared = e.Outline, e.PodGone != nil, e.PodGone != nil && !t.facts.Findable
	for i := range t.steps {
		t.failFast(i + 1)
	}
	for _, why := range []*failure.Failure{t.stop, e.Stop, e.PodGone} {
		if why != nil {
			t.halt(why)
		}
	}
	lead := t.Lead()
	mayStart := t.stop == nil && lead != 0 && !t.step(lead).Result.IsOver()
	switch {
	case t.Record.Pod == nil && mayStart && e.Outline == nil:
		t.abort(failure.Orphan("its pipeline no longer compiles to the steps that it began with"))
		t.inherit(Surveyed{})
	case t.Record.Pod == nil && mayStart:
		t.useOutline(*e.Outline)
		t.startPod(t.admit())
	case t.Record.Pod == nil, t.pod.gone:
		t.inherit(Surveyed{})
	case mayStart && !t.facts.Pod.IsStarted:
		// The pod may still get its Secrets from this runner, which the record has to say first.
		t.Record.Masks, t.afterSave = e.Masks, CreateSecrets{SaveFirst: true}
		t.startPod(Save{})
	default:
		t.survey()
	}
}

func (t *transition) survey() {
	t.phase = surveying
	t.do(Survey{})
}

func (e Surveyed) apply(t *transition) {
	if t.phase != surveying || t.leave() {
		return
	}
	t.catchUpGuard(e.Begun)
	if e.Unknown != nil {
		t.abort(e.Unknown) // a step that may have run can be neither started nor passed over
	}
	t.inherit(e)
}

// inherit follows the steps that an earlier runner began and did not close.
func (t *transition) inherit(survey Surveyed) {
	t.phase = running
	if t.facts.Pod.IsStarted {
		t.enter(timeline.Work, "")
	}
	has := func(marks []bool, i int) bool { return i < len(marks) && marks[i] }
	var begun []int
	for i, step := range t.Record.Steps {
		switch status := step.Result.Status; {
		case step.Receipt.Closed, status == drone.StatusPending && (!has(survey.Begun, i) || t.cannotHaveBegun(step)):
		case status == drone.StatusSkipped:
			t.setResult(i+1, step.Result)
		default:
			begun = append(begun, i+1)
		}
	}
	for _, number := range begun {
		t.follow(number, has(survey.Finished, number-1))
	}
	for _, number := range begun {
		t.settleBefore(number)
	}
}

func (t *transition) follow(number int, finished bool) {
	mode := Start
	switch result := t.step(number).Result; {
	case finished:
		mode = Collect
	case result.IsOver():
		mode = ReadLog
	case result.Status == drone.StatusRunning:
		t.setResult(number, result) // this opens its live log anew
	}
	t.tellOfCacheAgain(number)
	t.steps[number-1].past, t.steps[number-1].behind = mode != Start, true
	t.launch(RunStep{Step: number, Mode: mode, Inherited: true})
}

// HasExactReceipt reports whether the runner before this one has recorded its last report of a step that is being reported.
// That is so after a handover. After a crash it is so of a step that this runner starts, and of one that still runs as recorded.
func (s State) HasExactReceipt(number int) bool {
	const announced = 1 // a step's first version
	switch step := s.step(number); {
	case s.Record.Crashes == 0:
		return true
	case step.Result.Status != drone.StatusRunning:
		return false
	case step.Receipt.Version > announced:
		return s.Record.Crashes == 1 // each successor reports it again
	}
	return s.phase == running && !s.steps[number-1].behind
}

// settleBefore draws the conclusions from a step's having begun: of the steps
// that it waited for, the services are ready, and those not begun were skipped.
func (t *transition) settleBefore(number int) {
	for _, earlier := range t.step(number).After {
		if t.steps[earlier-1].followed {
			t.steps[earlier-1].ready = t.step(earlier).Detached
			t.timeReady(earlier, t.step(number).Times.Turn)
		} else if t.step(earlier).Result.Status == drone.StatusPending {
			t.setResult(earlier, record.Result{Status: drone.StatusSkipped, Started: t.facts.Now, Stopped: t.facts.Now})
			t.settleBefore(earlier)
		}
	}
}
