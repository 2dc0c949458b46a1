package timeline

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// at gives a moment in seconds. The first is not zero, which means none.
func at(seconds int) Moment { return Moment(1_000_000 + seconds*1000) }

// phases gives a log of kinds that each last for 10 s.
func phases(kinds ...Kind) (log Log) {
	for i, kind := range kinds {
		log = log.Enter(kind, at(10*i), "")
	}
	return log
}

func ran(name string, turn, began, ended int, after ...int) Step {
	return Step{Name: name, After: after, Over: true, StepLog: StepLog{Turn: at(turn), Began: at(began), Ended: at(ended)}}
}

// expectSpans has a star for a critical span, and dots for one that is open.
func expectSpans(t *testing.T, got Timeline, want string) {
	t.Helper()
	var spans []string
	for _, span := range got.Spans {
		text := strings.TrimSpace(fmt.Sprintf("%s %s %g", span.Name, span.Kind, span.Length().Seconds()))
		if span.Critical {
			text += "*"
		}
		if span.Open {
			text += "..."
		}
		spans = append(spans, text)
	}
	if got := strings.Join(spans, ", "); got != want {
		t.Errorf("the spans are\n%s, want\n%s", got, want)
	}
}

func TestAWaitKeepsItsStartAndGetsItsCause(t *testing.T) {
	for want, log := range map[string]Log{
		"queue 10*, node 50*...":                          phases(Queue, Node, Runner, Node, Takeover, Node),
		"api 10*, pipeline 10*, quota 40*...":             phases(API, Pipeline, Quota, API, Quota),
		"quota 10*, runner 10*, node 10*, quota 30*...":   phases(Quota, Runner, Node, Quota),
		"node 10*, takeover 10*, containers 40*...":       phases(Node, Takeover, Start),
		"volume 20*, image 40*...":                        phases(Start, Volume, Start, Image, Start, Image),
		"node 10*, containers 10*, lost 10*, node 30*...": phases(Node, Start, Lost, Node),
		"node 10*, lost 30*, runner 20*...":               phases(Node, Work).Lose(at(40), "").Enter(Runner, at(40), ""),
		"node 10*, containers 30*, lost 20*...":           phases(Node, Start).Lose(at(40), ""),
		"node 10*, containers 5*, takeover 45*...":        phases(Node, Start).TakeOver(at(15), at(50)),
		"node 10*, image 50*...":                          phases(Node, Lost).Enter(Image, at(-30), ""), // a clock that is behind
	} {
		expectSpans(t, Build(log, nil, at(60)), want)
	}
}

func TestALogStaysSmallAndKeepsItsTotals(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var log Log
	var want Totals
	now := at(0)
	for range 1000 {
		kind, length := []Kind{Quota, Node, Image, Lost}[random.IntN(4)], time.Duration(random.IntN(9000))*time.Millisecond
		log = log.Enter(kind, now, strings.Repeat("é", 5000))
		log.Takeovers = log.TakeOver(now, now).Takeovers
		want[kind] += length
		now = now.Add(length)
	}
	if diff := cmp.Diff(want, Build(log, nil, now).Totals()); diff != "" {
		t.Error(diff)
	}
	if text, _ := json.Marshal(log); len(text) > 16<<10 || strings.Contains(string(text), `\ufffd`) {
		t.Errorf("the log takes %d bytes, or has a broken character", len(text))
	}
}

func TestTheCriticalPathIsTheChainThatEndedLast(t *testing.T) {
	db := ran("db", 0, 1, 62)
	db.Detached, db.Checked, db.Ready = true, true, at(20)
	test, publish := ran("test", 21, 21, 50, 1, 2), ran("publish", 52, 58, 60, 3, 5)
	test.Waited, publish.NoSlot, publish.Pull = 9*time.Second, true, "waiting for image plugins/s3"
	skipped := Step{Name: "notify", After: []int{4}, Over: true}
	log := phases(Work)
	log.Ended = at(63)

	got := Build(log, []Step{db, ran("clone", 0, 0, 5), ran("lint", 5, 5, 45, 2), test, skipped, publish}, at(999))

	expectSpans(t, got, "db containers 1*, db readiness 19*, db work 42, clone work 5, lint work 40, test runner 1*, test work 29*, "+
		"publish slot 2*, publish image 6*, publish work 2*, runner 3*")
	if totals := got.Totals(); totals.Sum() != 63*time.Second || totals[Work] != 22*time.Second || totals[CPU] != 9*time.Second {
		t.Errorf("the totals are %v", totals)
	}
	if spent, critical := got.StepTotals(1); spent.Sum() != 62*time.Second || critical != 20*time.Second {
		t.Errorf("the service has %v, of which %s is critical", spent, critical)
	}
}

func TestAStepThatRanWhileItsPodStartedGetsThatTime(t *testing.T) {
	log := phases(Node, Image, Start, Work)
	log.Ended = at(40)
	for want, steps := range map[string][]Step{
		"node 10*, image 5*, a work 25*":                             {ran("a", 30, 15, 40)},
		"node 10*, a work 30*":                                       {ran("a", 30, -999, 40)},
		"node 10*, image 10*, containers 10*, a work 20, b work 10*": {ran("a", 30, 15, 35), ran("b", 30, 30, 40)},
	} {
		expectSpans(t, Build(log, steps, 0), want)
	}
}

func TestWhatARunningStageWaitsFor(t *testing.T) {
	working := Step{Name: "a", StepLog: StepLog{Turn: at(0), Began: at(0)}}
	pulling := Step{Name: "b", StepLog: StepLog{Turn: at(0), Pull: "waiting for image x"}}
	service := Step{Name: "db", Detached: true, Checked: true, StepLog: StepLog{Turn: at(0), Began: at(2)}}
	ready, open := service, working
	ready.Ready, open.Opened = at(9), at(7)
	for want, steps := range map[string][]Step{
		"nothing":                         {pulling, working, {Name: "c", After: []int{1}}},
		"image for 1m0s: " + pulling.Pull: {pulling, ran("a", 0, 0, 30)},
		"readiness for 58s: ":             {service, {Name: "c", After: []int{1}}},
		"slot for 51s: " + slotDetail:     {ready, {Name: "c", After: []int{1}, StepLog: StepLog{NoSlot: true}}},
		"shell for 53s: ":                 {open},
	} {
		times, got := Build(phases(Work), steps, at(60)), "nothing"
		if wait, waits := times.Waiting(); waits {
			got = fmt.Sprintf("%s for %s: %s", wait.Kind, wait.Length(), wait.Detail)
		}
		if got != want || times.Totals().Sum() != time.Minute {
			t.Errorf("it waits for %q, want %q, and accounts for %s", got, want, times.Totals().Sum())
		}
	}
}

func TestOnlyTimeWithoutAStepGoesToATakeover(t *testing.T) {
	log := phases(Work).TakeOver(at(3), at(8)).TakeOver(at(15), at(50))
	log.Ended = at(55)
	expectSpans(t, Build(log, []Step{ran("a", 0, 0, 20), ran("b", 51, 51, 55, 1)}, 0), "a work 20*, b takeover 31*, b work 4*")
}

func TestOnlyARealShareIsNamedAndEachHasItsCure(t *testing.T) {
	delayed := func(kind Kind, wait, work int, edit func(*Step)) string {
		step := ran("test", wait, wait, wait+work)
		edit(&step)
		delay, isDelayed := Build(Log{}.Enter(kind, at(0), "").Enter(Work, at(wait), ""), []Step{step}, at(wait+work)).Delay()
		if !isDelayed {
			return "nothing"
		}
		return delay.String()
	}
	asItIs := func(*Step) {}
	for _, c := range []struct{ got, want string }{
		{delayed(Node, 9, 1, asItIs), "nothing"},
		{delayed(Node, 60, 241, asItIs), "nothing"},
		{delayed(Runner, 600, 1, asItIs), "nothing"},
		{delayed(Node, 60, 30, func(s *Step) { s.Opened = at(70) }), "nothing"},
		{delayed(Node, 60, 240, asItIs), "Time: 1m00s of this stage's 5m00s (20%) went to waiting for a node. Lower the steps' resources.requests"},
		{delayed(Node, 15, 60, func(s *Step) { s.Waited = 30 * time.Second }), `30s of this stage's 1m15s (40%) went to waiting for CPU on a busy node, most of all in step "test"`},
		{delayed(Node, 0, 60, func(s *Step) { s.Throttled = time.Hour }), "1m00s (100%) went to waiting for CPU, most of all in step \"test\", at its limit."},
		// Under cgroup v1, four threads at a limit of two cores have each been held for half of the time.
		{delayed(Node, 0, 60, func(s *Step) { s.Throttled, s.CPUTime = 2*time.Minute, 2*time.Minute }), "30s of this stage's 1m00s (50%)"},
		{delayed(Node, 0, 60, func(s *Step) { s.Throttled, s.CPUTime = 15*time.Second, time.Second }), "15s of this stage's 1m00s (25%)"},
	} {
		if !strings.Contains(c.got, c.want) {
			t.Errorf("the line is %q, want %q", c.got, c.want)
		}
	}
	said := map[string]Kind{}
	for kind := range Kinds {
		line := Delay{Kind: kind}.causeAndCure()
		if other, isTaken := said[line]; isTaken || !strings.Contains(line, ". ") && kind != Runner && kind != Work && kind != Shell {
			t.Errorf("%s has no cure, or the words of %s", kind, other)
		}
		said[line] = kind
	}
}

func TestALaterReleasesKindIsRead(t *testing.T) {
	var kinds []Kind
	if err := json.Unmarshal([]byte(`["node", "weather"]`), &kinds); err != nil || kinds[0] != Node || kinds[1] != Runner {
		t.Errorf("the kinds are %v, %v", kinds, err)
	}
}

func TestFormat(t *testing.T) {
	for milliseconds, want := range map[int]string{0: "0s", 440: "0.4s", 2000: "2s", 9940: "9.9s", 9960: "10s", 59_600: "1m00s", 185_000: "3m05s", 3_599_700: "1h00m", 7_800_000: "2h10m"} {
		if got := Format(time.Duration(milliseconds) * time.Millisecond); got != want {
			t.Errorf("%d ms is %s, want %s", milliseconds, got, want)
		}
	}
}
