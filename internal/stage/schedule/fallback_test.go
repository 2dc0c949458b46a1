package schedule

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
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
	s := Accept(record.State{}, Rules{ReserveWait: time.Minute, StartTimeout: time.Hour, PodRetries: 1, KeepsCaches: true, CacheWait: 30 * time.Second})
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

func noNodeFor(waited time.Duration) failure.StartStatus {
	return failure.StartStatus{Waited: waited, NoRoom: true, Slow: failure.New(failure.Unschedulable, "no node took it.", "")}
}

func TestAPodGivesUpItsLearnedSizesOnlyWhereTheyMayBeWhatKeepsItOut(t *testing.T) {
	full := &failure.Failure{Reason: failure.Quota, QuotaFull: true}
	refused := func(reason failure.Reason) Event { return Failed{&failure.Failure{Reason: reason}} }
	lostTo := func(fault failure.Failure) []Event {
		return made(seen(failure.StartStatus{Fault: &fault}), LastStatus{NothingRan: true})
	}
	for name, c := range map[string]struct {
		canPeak bool
		// queued has the stage join the queue, so many seconds before its events.
		queued, events []Event
		seconds        int64
		want           []record.FallbackKind
	}{
		"no node takes it":                    {events: made(seen(noNodeFor(time.Minute))), want: []record.FallbackKind{record.Unlearned}},
		"no node takes it, nor would the sum": {events: made(seen(noNodeFor(time.Minute))), canPeak: true, want: []record.FallbackKind{record.Unlearned, record.Peak}},
		"its node has no room for it":         {events: lostTo(failure.Failure{Reason: failure.Rejected, TooLarge: true}), want: []record.FallbackKind{record.Unlearned}},
		"its node rejects it for a volume":    {events: lostTo(failure.Failure{Reason: failure.Rejected}), want: []record.FallbackKind{record.NewPod}},
		"it can never fit the quota":          {events: []Event{refused(failure.Quota)}, want: []record.FallbackKind{record.Unlearned}},
		"the quota is full":                   {queued: []Event{Failed{full}}, seconds: 59, events: []Event{Failed{full}}},
		"the quota is too full for the sum":   {events: []Event{Failed{full}}, canPeak: true, want: []record.FallbackKind{record.Peak}},
		"the quota stays full":                {queued: []Event{Failed{full}}, seconds: 60, events: []Event{Failed{full}}, want: []record.FallbackKind{record.Unlearned}},
		"it has only now come first":          {queued: []Event{QueueChecked{Ahead: 1}, PodTried{full}}, seconds: 600, events: []Event{Failed{full}}},
		"it is refused":                       {events: []Event{refused(failure.Refused)}, want: []record.FallbackKind{record.Unlearned}},
		"an update is refused":                {events: made(refused(failure.Refused))},
		"it is preempted":                     {events: lostTo(failure.Failure{Reason: failure.Preempted}), want: []record.FallbackKind{record.NewPod}},
	} {
		s := announced(Outline{Learned: true, CanShrink: c.canPeak, Namespace: "builds"})
		if c.queued != nil {
			s, _ = feed(s, 1, append(c.queued, PodRemoved{}, Saved{}, TurnCame{}, Planned{*s.outline}, QueueChecked{})...)
		}
		s, actions := feed(s, 1+c.seconds, c.events...)
		if len(s.Record.Fallbacks) > 0 {
			t.Errorf("where %s, the record changes while it still has the old pod", name)
		}
		if len(actionsOf[RemovePod](actions)) > 0 {
			s, _ = feed(s, c.seconds, PodRemoved{})
		}
		var got []record.FallbackKind
		for _, fallback := range s.Record.Fallbacks {
			got = append(got, fallback.Kind)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("where %s, the fallbacks are %v, want %v", name, got, c.want)
		}
	}
}

func TestAPodKeepsItsLearnedSizesWhileOthersGetTheirNodes(t *testing.T) {
	for _, fitsNoNode := range []bool{false, true} {
		status := noNodeFor(90 * time.Second)
		status.QueueMoved, status.FitsNoNode = 40*time.Second, fitsNoNode
		_, actions := feed(announced(Outline{Learned: true}), 0, made(seen(status))...)
		waitsOn := slices.Equal(actionsOf[WatchPod](actions), []WatchPod{{Until: 100 * time.Second, Queue: true}})
		if waitsOn == fitsNoNode || (len(actionsOf[RemovePod](actions)) > 0) != fitsNoNode {
			t.Errorf("where it fits no node: %t, the actions are %+v", fitsNoNode, actions)
		}
	}
}

func TestAPodThatHasFoundNoNodeGoesOnlyOnceAWriteHasConfirmedThat(t *testing.T) {
	s, actions := feed(announced(Outline{Learned: true}), 0, made(PodSeen{StartStatus: noNodeFor(time.Minute)})...)
	if !slices.Equal(actions, []Action{WatchPod{Refresh: true}}) {
		t.Errorf("the actions are %+v", actions)
	}
	_, actions = feed(s, 0, seen(failure.StartStatus{Waited: time.Minute, HasNode: true}))
	if !slices.Equal(actions, []Action{WatchPod{Until: time.Hour}}) {
		t.Errorf("for a pod that has a node after all, the actions are %+v", actions)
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
		"peak":      {Outline{CanShrink: true}, failure.Quota},
	} {
		refused := Failed{failure.New(c.reason, "it is refused.", "")}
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
