package need_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
)

func randomBuild(r *rand.Rand) build {
	size := func() int64 { return 1 + r.Int64N(64<<r.IntN(8)) }
	b := build{
		request: size(), seen: size(), cpuRequest: 20 + size(), cpu: 1 + r.Int64N(2000), elapsed: time.Duration(2+r.IntN(20)) * time.Second,
		reason: []failure.Reason{"", "", failure.StepFailed, failure.OutOfMemory, failure.OutOfMemory, failure.Evicted}[r.IntN(6)],
	}
	if r.IntN(2) == 0 {
		b.limit = max(b.request, b.seen) + size()
	}
	switch variant := r.IntN(4); {
	case variant == 0:
		b.seen = -1
	case variant == 1 && b.reason == failure.OutOfMemory:
		b.peak = b.seen
	case b.reason == failure.Evicted && b.seen > b.request:
		b.evictedAt, b.seen = b.seen, r.Int64N(b.seen)
	case variant == 1 && b.reason == "":
		b.isService, b.stageFailed = true, r.IntN(2) == 0
	}
	return b
}

func TestTheLogTheReportTheHistoryACureAndARerunAgree(t *testing.T) {
	const memory, cpu = quantity.Memory, quantity.CPU
	compared := map[string]int{}
	for seed := range uint64(2000) {
		b := randomBuild(rand.New(rand.NewPCG(seed, 24)))
		a := ask(t, b)
		same := func(what string, got, want int64) {
			compared[what]++
			if got != want {
				t.Fatalf("seed %d: %s is %d, want %d\n%+v\n%+v", seed, what, got, want, b, a)
			}
		}
		if a.usual != a.learned.Memory {
			t.Fatalf("seed %d: after one build, a repeatable step gets %d and any other %d", seed, a.usual, a.learned.Memory)
		}
		written, proposal := b.request*mib, a.report.Proposal
		if a.cure != "" {
			// All ask for the learned size, or none asks for more.
			same("the cure", proposed(t, a.cure, "requests", memory), a.learned.Memory)
			same("the report after a kill", proposal.Requests.Memory, a.learned.Memory)
			if b.limit > 0 {
				same("the limit", cmp.Or(proposed(t, a.cure, "limits", memory), b.limit*mib), cmp.Or(proposal.Limits.Memory, b.limit*mib))
			}
			if b.reason == failure.Evicted {
				want := max(a.learned.Memory, written)
				same("the rerun", a.rerun, min(want, cmp.Or(b.limit*mib, want)))
			}
			continue
		}
		for _, c := range []struct {
			resource        quantity.Resource
			written, report int64
		}{{memory, written, proposal.Requests.Memory}, {cpu, b.cpuRequest, proposal.Requests.CPU}} {
			name, learned, inLog := string(c.resource), a.learned.Get(c.resource), proposed(t, a.log, "requests", c.resource)
			switch isAdvised := strings.Contains(a.log, "little "+c.resource.Noun()) || strings.Contains(a.log, "much "+c.resource.Noun()); {
			case isAdvised:
				same("the log's "+name, inLog, learned)
				same("the report's "+name, c.report, learned)
			case inLog != 0 && inLog != c.written:
				same("a lesser change in the log", inLog, learned)
				fallthrough
			default:
				same("a report that is as quiet as the log", c.report, 0)
			}
		}
	}
	if len(compared) != 10 || slices.Min(slices.Collect(maps.Values(compared))) < 20 {
		t.Errorf("some answers were hardly compared: %v", compared)
	}
}

func TestTheReportProposesTheLearnedSizeAfterAnyNumberOfBuilds(t *testing.T) {
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 25))
		builds := make([]build, 1+r.IntN(120))
		for i := range builds {
			builds[i] = build{request: 8192, cpuRequest: 8000, seen: 1 + r.Int64N(3000/int64(1+i/20)), cpu: 1 + r.Int64N(1900), elapsed: time.Duration(1+r.IntN(20)) * time.Second}
		}
		a := ask(t, builds...)
		if want := (report.Size{CPU: a.learned.CPU, Memory: a.learned.Memory}); a.report.Proposal.Requests != want {
			t.Errorf("seed %d: the report proposes %+v, and the history %+v", seed, a.report.Proposal.Requests, want)
		}
	}
}

func TestAdviceCoversARareHeavyRunThatARepeatableStepDoesWithout(t *testing.T) {
	builds := slices.Repeat([]build{{request: 8192, seen: 200, elapsed: time.Minute}}, 10)
	builds[6].seen = 600
	a := ask(t, builds...)
	expectMiB(t, "the size of a step that cannot run again", a.learned.Memory, 678)
	expectMiB(t, "the report's proposal", a.report.Proposal.Requests.Memory, 678)
	expectMiB(t, "the size of one that can", a.usual, 226)
}

func TestADatabaseThatIdlesInFailedStagesKeepsItsSize(t *testing.T) {
	idle := build{request: 2048, seen: 30, elapsed: time.Minute, isService: true, stageFailed: true}
	a := ask(t, idle, idle, idle)
	says(t, a.report.Why, "at least 30MiB of memory and reserves 2GiB", "no smaller size")
	if a.report.Verdict != report.Unknown || a.report.Proposal != (report.Proposal{}) || strings.Contains(a.log, "Advice") {
		t.Errorf("got %+v", a)
	}
	idle.stageFailed = false
	expectMiB(t, "the proposal after a stage that passed", ask(t, idle).report.Proposal.Requests.Memory, 48)
}

func TestAKillGivesOneSizeEverywhere(t *testing.T) {
	for name, c := range map[string]struct {
		build
		wantRequest, wantLimit int64
		words                  string
	}{
		"at a limit of 200MiB":           {build{request: 100, limit: 200, seen: 190}, 300, 400, "at its limit of 200MiB"},
		"at a limit, in one go":          {build{request: 100, limit: 400, seen: 1}, 600, 800, "at its limit of 400MiB"},
		"at a limit, by the peak":        {build{request: 100, limit: 4096, seen: 200, peak: 4096}, 6144, 8192, "at its limit of 4GiB"},
		"unmeasured, near its limit":     {build{request: 1024, limit: 2048, seen: -1}, 3072, 4096, "at its limit of 2GiB"},
		"by the node, at 1500MiB":        {build{request: 100, seen: 1500}, 2250, 0, "last seen at 1500MiB"},
		"by the node, before any sample": {build{request: 4, seen: 1}, 240, 0, "the node ran out"},
		"by the node, barely seen":       {build{request: 100, seen: 5, peak: 900}, 240, 0, "the node ran out"},
		"by the node, at a low peak":     {build{request: 20, seen: 5, peak: 100}, 150, 0, "the node ran out"},
		"by the node, under 8GiB":        {build{request: 100, limit: 8192, seen: 300}, 450, 8192, "the node ran out of memory. It was last seen at 300MiB, well below its limit of 8GiB"},
		"by the node, under 880MiB":      {build{request: 100, limit: 880, seen: 300}, 450, 880, "the node ran out"},
		"by the node, by the peak":       {build{request: 100, limit: 400, seen: 200, peak: 210}, 300, 400, "the node ran out"},
		"unmeasured, far below a limit":  {build{request: 200, limit: 8192, seen: -1}, 300, 8192, "Too little of its use was measured to tell which"},
		"within its request":             {build{request: 700, seen: 560}, 0, 0, "another step or pod most likely took too much.\nRestart the build."},
	} {
		t.Run(name, func(t *testing.T) {
			c.reason, c.elapsed = failure.OutOfMemory, time.Minute
			a := ask(t, c.build)
			says(t, a.cure, c.words)
			expectMiB(t, "the cure's request", proposed(t, a.cure, "requests", quantity.Memory), c.wantRequest)
			expectMiB(t, "the cure's limit", proposed(t, a.cure, "limits", quantity.Memory), c.wantLimit)
			expectMiB(t, "the report's request", a.report.Proposal.Requests.Memory, c.wantRequest)
			expectMiB(t, "the learned size", a.learned.Memory, c.wantRequest)
		})
	}
}

func TestAStepThatIsKilledForItsNeighbourLearnsNoMore(t *testing.T) {
	passed := build{request: 700, seen: 520, elapsed: time.Minute}
	before := ask(t, passed, passed).learned.Memory
	for _, reason := range []failure.Reason{failure.OutOfMemory, failure.Evicted} {
		a := ask(t, passed, passed, build{request: 700, seen: 560, elapsed: time.Minute, reason: reason})
		if a.learned.Memory != before || a.rerun != 700*mib || a.report.Verdict != report.Fine {
			t.Errorf("%s: it had learned %d, and now has %+v", reason, before, a)
		}
	}
}

func TestAnEvictionsLogHasOneCure(t *testing.T) {
	within := ask(t, build{request: 700, seen: 560, peak: 560, elapsed: time.Minute, reason: failure.Evicted})
	says(t, within.cure, "no step is known to have used more than its own request")
	if log := within.cure + within.lostProcess; strings.Contains(log, "reserve") {
		t.Errorf("a step within its request is told:\n%s", log)
	}
	// The kubelet names no container that the kernel has killed already.
	beyond := ask(t, build{request: 100, seen: 900, peak: 900, elapsed: time.Minute, reason: failure.Evicted})
	says(t, beyond.cure, `step "work" used 900MiB`, "To reserve 1350MiB")
	if log := beyond.cure + beyond.lostProcess; strings.Count(log, "To reserve") != 1 || strings.Contains(log, "no step is known") {
		t.Errorf("a step beyond its request is told:\n%s", log)
	}
}

func TestAGuessAtWhatKilledAStepIsWordedAsOne(t *testing.T) {
	const atLimit, byNode = "it ran out of memory at its limit", "the node ran out of memory"
	for name, c := range map[string]struct {
		build
		cause   string
		isGuess bool
	}{
		"seen near its limit":              {build{request: 100, limit: 2048, seen: 1900}, atLimit, false},
		"a small limit, in one go":         {build{request: 4, limit: 500, seen: 1}, atLimit, false},
		"a small limit, unmeasured":        {build{request: 4, limit: 32, seen: -1}, atLimit, false},
		"a small limit, half seen":         {build{request: 4, limit: 400, seen: 200}, atLimit, false},
		"seen at 300MiB of 512MiB":         {build{request: 100, limit: 512, seen: 300}, atLimit, true},
		"seen at 300MiB of 812MiB":         {build{request: 100, limit: 812, seen: 300}, atLimit, true},
		"a large limit, unmeasured":        {build{request: 1024, limit: 2048, seen: -1}, atLimit, true},
		"a peak that may be page cache":    {build{request: 100, limit: 880, seen: 300, peak: 880}, atLimit, true},
		"no limit":                         {build{request: 100, seen: 300}, byNode, false},
		"a peak below its limit":           {build{request: 100, limit: 880, seen: 300, peak: 310}, byNode, false},
		"seen at 300MiB of 880MiB":         {build{request: 100, limit: 880, seen: 300}, byNode, true},
		"seen within its request, limited": {build{request: 256, limit: 1024, seen: 200}, byNode, true},
	} {
		t.Run(name, func(t *testing.T) {
			c.reason, c.elapsed = failure.OutOfMemory, time.Minute
			if c.isGuess {
				c.cause = "most likely " + c.cause
			}
			says(t, ask(t, c.build).cure, "was killed: "+c.cause)
		})
	}
}
