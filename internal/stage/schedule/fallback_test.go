package schedule

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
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
	s := Accept(record.State{}, Rules{ReserveWait: time.Minute, StartTimeout: 8 * time.Minute, PodRetries: 1, KeepsCaches: true, CacheWait: 30 * time.Second})
	s, _ = feed(s, 0, Began{}, Loaded{Outline: &outline}, Announced{}, QueueChecked{})
	return s
}

// actionsOf gives the actions of one type.
func actionsOf[A Action](actions []Action) (found []A) {
	for _, action := range actions {
		if a, ok := action.(A); ok {
			found = append(found, a)
		}
	}
	return found
}

// made takes a stage from CreatePod to its first look at the pod.
func made(then ...Event) []Event {
	return append([]Event{PodCreated{}, Saved{}, SecretsCreated{}}, then...)
}

func seen(status failure.StartStatus) PodSeen { return PodSeen{StartStatus: status, Refreshed: true} }

func started() []Event { return made(seen(failure.StartStatus{Started: true})) }

var onlyMemory = []quantity.Resource{quantity.Memory}

// cuttable is a pod that can give up some memory, and some CPU.
var cuttable = Outline{Learned: true, Smaller: quantity.Amounts{CPU: 500, Memory: 300}, Namespace: "builds"}

func TestWhatFollowsAPodThatIsRefused(t *testing.T) {
	memory, cut := failure.Scarce{Resource: quantity.Memory}, quantity.Amounts{Memory: 300}
	full := &failure.Failure{Reason: failure.Quota, QuotaFull: true, HeldByBuilds: true, Scarce: memory}
	fullOfOthers := &failure.Failure{Reason: failure.Quota, QuotaFull: true, Scarce: memory}
	refused := func(reason failure.Reason, scarce failure.Scarce) []Event {
		return []Event{Failed{&failure.Failure{Reason: reason, Scarce: scarce}}}
	}
	lostTo := func(fault failure.Failure) []Event {
		return made(seen(failure.StartStatus{Fault: &fault}), LastStatus{NothingRan: true})
	}
	again := record.Fallback{Kind: record.NewPod}
	for name, c := range map[string]struct {
		canPeak bool
		taken   record.Fallbacks
		// queued has the stage join the queue, so many seconds before its events.
		queued, events []Event
		seconds        int64
		want           record.Fallback
	}{
		"it is larger than its node":        {events: lostTo(failure.Failure{Reason: failure.Rejected, Scarce: memory, ExceedsNode: true}), want: record.Fallback{Kind: record.Ceiling, Ceiling: cut}},
		"its node is full":                  {events: lostTo(failure.Failure{Reason: failure.Rejected, Scarce: memory}), want: again},
		"its node stays full":               {taken: record.Fallbacks{again}, events: lostTo(failure.Failure{Reason: failure.Rejected, Scarce: memory}), want: record.Fallback{Kind: record.Ceiling, Ceiling: cut}},
		"its node rejects it for a volume":  {events: lostTo(failure.Failure{Reason: failure.Rejected}), want: again},
		"it can never fit the quota":        {events: refused(failure.Quota, memory), want: record.Fallback{Kind: record.Ceiling, Ceiling: cut}},
		"nor can the sum":                   {events: refused(failure.Quota, memory), canPeak: true, want: record.Fallback{Kind: record.Peak}},
		"its limits can never fit":          {events: refused(failure.Quota, failure.Scarce{Resource: quantity.Memory, Limits: true})},
		"its written disk can never fit":    {events: refused(failure.Quota, failure.Scarce{Resource: quantity.Storage})},
		"the quota is too full for the sum": {events: []Event{Failed{full}}, canPeak: true, want: record.Fallback{Kind: record.Peak}},
		"builds keep the quota full":        {queued: []Event{Failed{full}}, seconds: 3000, events: []Event{Failed{full}}},
		"other pods fill it for a while":    {queued: []Event{Failed{fullOfOthers}}, seconds: 479, events: []Event{Failed{fullOfOthers}}},
		"they keep it full":                 {queued: []Event{Failed{fullOfOthers}}, seconds: 480, events: []Event{Failed{fullOfOthers}}, want: record.Fallback{Kind: record.Trial, Ceiling: cut}},
		"it has only now come first":        {queued: []Event{QueueChecked{Ahead: 1}, PodTried{fullOfOthers}}, seconds: 600, events: []Event{Failed{fullOfOthers}}},
		"it is refused":                     {events: refused(failure.Refused, failure.Scarce{}), want: record.Fallback{Kind: record.Unlearned}},
		"an update is refused":              {events: made(refused(failure.Refused, failure.Scarce{})...)},
		"it is preempted":                   {events: lostTo(failure.Failure{Reason: failure.Preempted}), want: again},
	} {
		outline := cuttable
		outline.CanShrink = c.canPeak
		s := announced(outline)
		s.Record.Fallbacks = c.taken
		if c.queued != nil {
			s, _ = feed(s, 1, append(c.queued, PodRemoved{}, Saved{}, TurnCame{}, Planned{*s.outline}, QueueChecked{})...)
		}
		s, actions := feed(s, 1+c.seconds, c.events...)
		if !slices.Equal(s.Record.Fallbacks, c.taken) {
			t.Errorf("where %s, the record changes while it still has the old pod", name)
		}
		if len(actionsOf[RemovePod](actions)) > 0 {
			s, _ = feed(s, c.seconds, PodRemoved{})
		}
		if got, want := s.Record.Fallbacks, c.taken.With(c.want); !slices.Equal(got, want) {
			t.Errorf("where %s, the fallbacks are %v, want %v", name, got, want)
		}
	}
}

func TestAPipelineIsToldToAskForThePeakOnlyWhereItMay(t *testing.T) {
	for _, isSet := range []bool{false, true} {
		_, actions := feed(announced(Outline{CanShrink: true, ReserveIsSet: isSet}), 0, Failed{&failure.Failure{Reason: failure.Quota, OfPod: true}})
		says := func(words string) bool {
			return slices.ContainsFunc(actionsOf[Note](actions), func(note Note) bool { return strings.Contains(note.Text, words) })
		}
		if !says("reserves the peak") || says("reserve: peak") == isSet {
			t.Errorf("where a policy's reserve is set: %t, the actions are %+v", isSet, actions)
		}
	}
}

func TestARefusedSaveDoesNotRepeatTheFallbackThatItWasFor(t *testing.T) {
	for name, c := range map[string]struct {
		outline Outline
		reason  failure.Reason
	}{
		"unlearned": {Outline{Learned: true}, failure.Refused},
		"ceiling":   {cuttable, failure.Quota},
		"peak":      {Outline{CanShrink: true}, failure.Quota},
	} {
		refused := Failed{&failure.Failure{Reason: c.reason, OfPod: true, Scarce: failure.Scarce{Resource: quantity.Memory}}}
		s, actions := feed(announced(c.outline), 0, refused, PodRemoved{})
		if len(actionsOf[Save](actions)) != 1 || len(s.Record.Fallbacks) != 1 {
			t.Fatalf("%s: the actions are %+v, with the fallbacks %v", name, actions, s.Record.Fallbacks)
		}
		_, actions = feed(s, 0, refused)
		if reports := actionsOf[ReportStage](actions); len(reports) != 1 || reports[0].Result.Reason != string(c.reason) {
			t.Errorf("%s: the actions are %+v, want the stage's end", name, actions)
		}
	}
}

func TestADoubtAboutAPodsStepsEndsWithAPodInWhichNoneRan(t *testing.T) {
	s := announced(Outline{Reruns: 1})
	s.Record.Rerun.MayLag = true
	s, _ = feed(s, 0, made(seen(failure.StartStatus{Fault: failure.PodLost(failure.Deleted, "gone")}), LastStatus{NothingRan: true})...)
	if !s.Record.Rerun.MayLag {
		t.Error("the doubt has ended before the pod")
	}
	if s, _ = feed(s, 0, PodRemoved{}); s.Record.Rerun.MayLag {
		t.Error("the doubt would deny the next pod its rerun")
	}
}
