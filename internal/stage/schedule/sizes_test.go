package schedule

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// feed gives the state after some events, so many seconds into the stage, and the last event's actions.
func feed(s State, seconds int64, events ...Event) (_ State, actions []Action) {
	for _, event := range events {
		s, actions = Next(s, event, Facts{Now: seconds, MayReplace: true})
	}
	return s, actions
}

// announced is a stage of a service and two steps in a row, whose pod is about to be made.
func announced(outline Outline) State {
	pending := record.Result{Status: drone.StatusPending}
	outline.Timeout, outline.Steps = 3600, []record.Step{
		{Name: "service", When: string(plan.OnSuccess), Detached: true, Result: pending},
		{Name: "build", When: string(plan.OnSuccess), Result: pending},
		{Name: "test", When: string(plan.OnSuccess), After: []int{2}, Result: pending},
	}
	s, _ := Accept(record.State{}, Rules{ReserveWait: time.Minute})
	s, _ = feed(s, 0, Loaded{Outline: &outline}, Announced{})
	return s
}

func TestAPodGivesUpItsLearnedSizesOnlyWhereTheyMayBeWhatKeepsItOut(t *testing.T) {
	for name, c := range map[string]struct {
		reason                            failure.Reason
		retry, exists, canPeak, wasBehind bool
		tooLarge                          bool
		seconds                           int64
		wantUnlearned, wantPeak           bool
	}{
		"no node takes it":                    {reason: failure.Unschedulable, retry: true, exists: true, wantUnlearned: true},
		"no node takes it, nor would the sum": {reason: failure.Unschedulable, retry: true, exists: true, canPeak: true, wantUnlearned: true, wantPeak: true},
		"its node has no room for it":         {reason: failure.Rejected, retry: true, exists: true, tooLarge: true, wantUnlearned: true},
		"its node rejects it for a volume":    {reason: failure.Rejected, retry: true, exists: true},
		"it can never fit the quota":          {reason: failure.Quota, wantUnlearned: true},
		"the quota is full":                   {reason: failure.Quota, retry: true, seconds: 59},
		"the quota is too full for the sum":   {reason: failure.Quota, retry: true, canPeak: true, wantPeak: true},
		"the quota stays full":                {reason: failure.Quota, retry: true, seconds: 60, wantUnlearned: true},
		"it has only now come first":          {reason: failure.Quota, retry: true, seconds: 600, wasBehind: true},
		"it is refused":                       {reason: failure.Refused, wantUnlearned: true},
		"an update is refused":                {reason: failure.Refused, exists: true},
		"it is preempted":                     {reason: failure.Preempted, retry: true, exists: true},
	} {
		s := announced(Outline{Learned: true, CanShrink: c.canPeak})
		if c.exists {
			s, _ = feed(s, 0, PodCreated{}, Saved{})
		}
		if c.seconds > 0 {
			full := &failure.Failure{Reason: failure.Quota, Retry: true, Behind: c.wasBehind}
			s, _ = feed(s, 1, Failed{full}, PodRemoved{}, Saved{}, Planned{*s.outline})
		}
		s, actions := feed(s, 1+c.seconds, Failed{&failure.Failure{Reason: c.reason, Retry: c.retry, TooLarge: c.tooLarge, OfPod: true}})
		if s.Record.Unlearned || s.Record.Peak {
			t.Errorf("where %s, the record changes while it still has the old pod", name)
		}
		if slices.ContainsFunc(actions, func(a Action) bool { _, removes := a.(RemovePod); return removes }) {
			s, _ = feed(s, c.seconds, PodRemoved{})
		}
		if s.Record.Unlearned != c.wantUnlearned || s.Record.Peak != c.wantPeak {
			t.Errorf("where %s, the next pod is unlearned: %v, at its peak: %v", name, s.Record.Unlearned, s.Record.Peak)
		}
	}
}

func TestAPipelineIsToldToAskForThePeakOnlyWhereItMay(t *testing.T) {
	for _, isSet := range []bool{false, true} {
		_, actions := feed(announced(Outline{CanShrink: true, ReserveIsSet: isSet}), 0, Failed{&failure.Failure{Reason: failure.Quota, OfPod: true}})
		says := func(words string) bool {
			return slices.ContainsFunc(actions, func(a Action) bool { note, _ := a.(Note); return strings.Contains(note.Text, words) })
		}
		if !says("reserves the peak") || says("reserve: peak") == isSet {
			t.Errorf("where a policy's reserve is set: %t, the actions are %+v", isSet, actions)
		}
	}
}

func releases(actions []Action) (all [][]sizing.Progress) {
	for _, action := range actions {
		if release, ok := action.(Release); ok {
			all = append(all, release.Progress)
		}
	}
	return all
}

func TestAReleaseFollowsAStepsEndAndIsWithdrawnWhenTheStageIsAboutToEnd(t *testing.T) {
	s, actions := feed(announced(Outline{}), 0, PodCreated{}, Saved{}, PodPlaced{}, StepReady{Step: 1})
	expect := func(want ...[]sizing.Progress) {
		t.Helper()
		if diff := cmp.Diff(want, releases(actions)); diff != "" {
			t.Errorf("the releases (-want +got):\n%s", diff)
		}
	}
	expect()
	s, actions = feed(s, 1, StepEnded{Step: 2})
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
	s, _ := feed(announced(Outline{Sizes: sizes}), 0, PodCreated{}, Saved{}, PodPlaced{}, StepEnded{Step: 2, Used: used})
	if got := s.Record.Steps[1].Used; s.Record.Sizes != sizes || got == nil || *got != *record.UseOf(used) {
		t.Errorf("the record has the sizes %+v and the use %+v", s.Record.Sizes, got)
	}
}
