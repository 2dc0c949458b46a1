package schedule

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

func TestAResizeFollowsTheStepsAndIsWithdrawnWhenTheStageIsAboutToEnd(t *testing.T) {
	s, actions := feed(announced(Outline{}), 0, started()...)
	expect := func(want ...[]sizing.Progress) {
		t.Helper()
		var got [][]sizing.Progress
		for _, resize := range actionsOf[Resize](actions) {
			got = append(got, resize.Progress)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("the resizes (-want +got):\n%s", diff)
		}
	}
	expect([]sizing.Progress{sizing.Running, sizing.Running, 0})
	s, actions = feed(s, 1, StepReady{Step: 1}, StepEnded{Step: 2})
	expect([]sizing.Progress{sizing.Running, sizing.Ended, sizing.Running})
	_, actions = feed(s, 2, Changed{})
	expect()
	for _, last := range []Event{StepEnded{Step: 3}, Stopped{failure.Cancellation()}} {
		_, actions = feed(s, 2, last)
		expect(nil)
	}
}

func TestTheRecordHasThePodsSizesAndWhatEachStepUsed(t *testing.T) {
	sizes, used := &record.Sizes{Learn: sizing.Apply}, &usage.Sample{Memory: 1 << 30, Elapsed: time.Minute}
	s, _ := feed(announced(Outline{Sizes: sizes}), 0, append(started(), StepEnded{Step: 2, Used: used})...)
	if got := s.Record.Steps[1].Used; s.Record.Sizes != sizes || got == nil || *got != *record.UseOf(used) {
		t.Errorf("the record has the sizes %+v and the use %+v", s.Record.Sizes, got)
	}
}
