package schedule

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// spell is how things stand for a pod with no node, from some time on.
type spell struct {
	from    time.Duration
	verdict failure.Verdict
	lacks   []quantity.Resource
	others  failure.Neighbours
	hasNode bool
}

func (s spell) status(waited time.Duration) failure.StartStatus {
	if s.hasNode {
		return failure.StartStatus{Waited: waited, HasNode: true, Slow: failure.New(failure.StartTimeout, "it did not start.", "")}
	}
	return failure.StartStatus{
		Waited: waited, Fit: failure.Fit{Verdict: s.verdict, Lacks: s.lacks}, Neighbours: s.others,
		Slow: failure.New(failure.Unschedulable, "no node took it.", ""), NoRoom: failure.New(failure.Unschedulable, "no node has room.", ""),
	}
}

// waitOut shows a new pod to the schedule whenever it asks and whenever a spell begins, until it does anything but wait.
func waitOut(t *testing.T, s State, spells ...spell) (_ State, waited time.Duration, all []Action) {
	t.Helper()
	s, _ = feed(s, 0, made()...)
	for {
		var actions []Action
		s, actions = feed(s, int64(waited/time.Second), seen(spells[0].status(waited)))
		all = append(all, actions...)
		watches := actionsOf[WatchPod](actions)
		if len(watches) == 0 {
			return s, waited, all
		} else if watches[0].Until <= waited {
			t.Fatalf("after %s, the next look comes without a pause: %+v", waited, watches)
		}
		waited = min(watches[0].Until, time.Hour)
		if len(spells) > 1 && spells[1].from <= waited {
			waited, spells = spells[1].from, spells[1:]
		}
	}
}

func TestHowLongAPodWaitsForANodeAndWhatFollows(t *testing.T) {
	const minute, timeout, failed = time.Minute, record.FallbackKind(failure.Timeout), record.FallbackKind(failure.Unschedulable)
	earlier, later, large := failure.Neighbours{Any: true, Earlier: true}, failure.Neighbours{Any: true}, failure.Neighbours{Any: true, HoldEnough: true}
	full := func(from time.Duration, others failure.Neighbours) spell {
		return spell{from: from, verdict: failure.OnlyFull, lacks: onlyMemory, others: others}
	}
	unsure := func(others failure.Neighbours) spell {
		return spell{verdict: failure.FullOrTooSmall, lacks: onlyMemory, others: others}
	}
	tooSmall := func(from time.Duration) spell {
		return spell{from: from, verdict: failure.NodesTooSmall, lacks: onlyMemory}
	}
	idle, sum := full(0, failure.Neighbours{}), Outline{CanShrink: true}
	trial := record.Fallbacks{{Kind: record.Trial, Ceiling: quantity.Amounts{Memory: 400}, Waited: true}}
	cut := record.Fallbacks{{Kind: record.Ceiling, Ceiling: quantity.Amounts{Memory: 400}, Waited: true}}
	for name, c := range map[string]struct {
		outline Outline
		taken   record.Fallbacks
		spells  []spell
		after   time.Duration
		// want is a fallback's kind, the reason of the stage's end, or empty for the end of a trial.
		want record.FallbackKind
	}{
		"behind earlier builds":                 {cuttable, nil, []spell{full(0, earlier)}, time.Hour, timeout},
		"passed by builds as large":             {cuttable, nil, []spell{unsure(large)}, time.Hour, timeout},
		"behind builds, on an old scheduler":    {Outline{}, nil, []spell{unsure(later)}, time.Hour, timeout},
		"under a passing taint":                 {cuttable, nil, []spell{{verdict: failure.OnlyFull}}, time.Hour, timeout},
		"written, behind other pods":            {Outline{}, nil, []spell{idle}, time.Hour, timeout},
		"with no build in its way":              {cuttable, nil, []spell{idle}, 8 * minute, record.Trial},
		"only passed by small builds":           {cuttable, nil, []spell{full(0, earlier), full(20*minute, later)}, 28 * minute, record.Trial},
		"full again after a taint":              {cuttable, nil, []spell{{verdict: failure.OnlyFull}, full(20*minute, later)}, 28 * minute, record.Trial},
		"too large":                             {cuttable, nil, []spell{tooSmall(0)}, minute, record.Ceiling},
		"still too large":                       {cuttable, cut, []spell{tooSmall(0)}, 0, record.Ceiling},
		"too large, after a cut for a quota":    {cuttable, record.Fallbacks{{Kind: record.Ceiling, Ceiling: quantity.Amounts{Memory: 400}}}, []spell{tooSmall(0)}, minute, record.Ceiling},
		"cut, and now only behind builds":       {cuttable, cut, []spell{full(0, earlier)}, time.Hour, timeout},
		"the large node is out of use":          {cuttable, nil, []spell{idle, tooSmall(minute)}, 8 * minute, record.Trial},
		"too large, with nothing to give up":    {Outline{}, nil, []spell{tooSmall(0)}, 8 * minute, failed},
		"written, on an old scheduler":          {Outline{}, nil, []spell{unsure(failure.Neighbours{})}, 8 * minute, failed},
		"matching no node":                      {cuttable, nil, []spell{{verdict: failure.NoNodeMatches}}, 8 * minute, failed},
		"matching none any more":                {cuttable, nil, []spell{full(0, earlier), {from: 20 * minute, verdict: failure.NoNodeMatches}}, 28 * minute, failed},
		"with no word from the scheduler":       {cuttable, nil, []spell{{}}, 8 * minute, failed},
		"on a node at last":                     {cuttable, nil, []spell{full(0, earlier), {from: 20 * minute, hasNode: true}}, 28 * minute, record.FallbackKind(failure.StartTimeout)},
		"as the sum":                            {sum, nil, []spell{full(0, earlier)}, minute, record.Peak},
		"on trial":                              {cuttable, trial, []spell{full(0, earlier)}, 0, record.Trial},
		"on trial, behind a build of that size": {cuttable, trial, []spell{full(0, large)}, time.Hour, timeout},
		"the last on trial":                     {Outline{}, trial, []spell{idle}, 0, ""},
		"the last, on a busy old scheduler":     {Outline{}, trial, []spell{unsure(later)}, 0, ""},
		"the last, on an idle old scheduler":    {Outline{}, trial, []spell{unsure(failure.Neighbours{})}, 0, failed},
	} {
		s := announced(c.outline)
		s.Record.Fallbacks = c.taken
		s, waited, actions := waitOut(t, s, c.spells...)
		var got record.FallbackKind
		if s.stop != nil {
			got = record.FallbackKind(s.stop.Reason)
		} else if s.pod.fallback != record.EndOfTrial() {
			got = cmp.Or(s.pod.fallback.Kind, "nothing")
		}
		// A reason to wait counts from the last look that showed it.
		if got != c.want || waited > c.after || waited < c.after-10*time.Second {
			t.Errorf("%s: %q follows after %s, want %q after %s", name, got, waited, c.want, c.after)
		}
		if got == timeout && !strings.Contains(s.stop.Cause, "no node has room") {
			t.Errorf("%s: the timeout's cause is %q", name, s.stop.Cause)
		}
		turns := slices.DeleteFunc(actionsOf[Note](actions), func(note Note) bool { return !strings.Contains(note.Text, "waiting its turn") })
		if len(turns) > 1 || got == timeout && len(turns) == 0 {
			t.Errorf("%s: the log tells of the queue %d times", name, len(turns))
		}
	}
}

func TestAPodThatHasFoundNoNodeGoesOnlyOnceAWriteHasConfirmedThat(t *testing.T) {
	tooSmall := spell{verdict: failure.NodesTooSmall, lacks: onlyMemory}
	s, actions := feed(announced(cuttable), 0, made(PodSeen{StartStatus: tooSmall.status(time.Minute)})...)
	if !slices.Equal(actions, []Action{SaveSoon{}, WatchPod{Refresh: true}}) {
		t.Errorf("the actions are %+v", actions)
	}
	_, actions = feed(s, 0, seen(spell{hasNode: true}.status(time.Minute)))
	if !slices.Equal(actions, []Action{SaveSoon{}, WatchPod{Until: 9 * time.Minute}}) {
		t.Errorf("for a pod that has a node after all, the actions are %+v", actions)
	}
}

func TestARerunKeepsWhatItTookAWaitToLearn(t *testing.T) {
	ceiling := quantity.Amounts{Memory: 400}
	s := announced(cuttable)
	s.Record.Rerun.Due = &record.Loss{}
	s.Record.Fallbacks = record.Fallbacks{{Kind: record.NewPod}, {Kind: record.Peak}, {Kind: record.Trial, Ceiling: ceiling, Waited: true}}
	want := record.Fallbacks{{Kind: record.Peak}, {Kind: record.Ceiling, Ceiling: ceiling, Waited: true}}
	if got := s.nextAttempt().Record.Fallbacks; !slices.Equal(got, want) {
		t.Errorf("the fallbacks are %v, want %v", got, want)
	}
}

func TestAPodKeepsItsClaimWhileItWaitsBehindOtherBuilds(t *testing.T) {
	for others, keeps := range map[failure.Neighbours]bool{{Any: true}: true, {}: false} {
		status := spell{verdict: failure.OnlyFull, lacks: onlyMemory, others: others}.status(20 * time.Minute)
		status.Cache = failure.CacheDelay{Cause: failure.NodesFull, For: status.Waited, Why: failure.WithoutCache("no node took it")}
		_, actions := feed(withClaim(), 0, made(seen(status))...)
		if waits := len(actionsOf[WatchPod](actions)) > 0; waits != keeps {
			t.Errorf("beside %+v, the actions are %+v", others, actions)
		}
	}
}

func TestAPodIsOverdueOnlyWhileItWouldFitInThePlaceOfOtherBuilds(t *testing.T) {
	small, large := failure.Neighbours{Any: true, Earlier: true, Later: true}, failure.Neighbours{Any: true, Later: true, HoldEnough: true}
	look := func(timeouts float64, others failure.Neighbours) failure.StartStatus {
		return spell{verdict: failure.OnlyFull, lacks: onlyMemory, others: others}.status(time.Duration(timeouts * float64(8*time.Minute)))
	}
	for name, c := range map[string]struct {
		looks []failure.StartStatus
		want  bool
	}{
		"before the start timeout":          {[]failure.StartStatus{look(0.9, large)}, false},
		"after it":                          {[]failure.StartStatus{look(1, large)}, true},
		"behind earlier builds alone":       {[]failure.StartStatus{look(1, failure.Neighbours{Any: true, Earlier: true, HoldEnough: true})}, false},
		"while the nodes drain":             {[]failure.StartStatus{look(0.1, large), look(1, small)}, true},
		"beside builds that prove nothing":  {[]failure.StartStatus{look(1, small)}, false},
		"after the nodes have had no build": {[]failure.StartStatus{look(1, large), look(1.1, failure.Neighbours{}), look(1.2, small)}, false},
	} {
		s, _ := feed(announced(Outline{}), 0, made()...)
		var actions []Action
		for _, status := range c.looks {
			s, actions = feed(s, int64(status.Waited/time.Second), seen(status))
		}
		if watches := actionsOf[WatchPod](actions); len(watches) != 1 || watches[0].Overdue != c.want {
			t.Errorf("%s: got %+v, want overdue to be %v", name, actions, c.want)
		}
	}
}
