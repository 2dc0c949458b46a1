package history

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

func TestTheMarginStartsWideAndNarrows(t *testing.T) {
	for runs, want := range map[int]int64{1: 1579, 2: 1329, 5: 1179, 100: 1084, 300: 1084} {
		b := newBuilder()
		b.run(runs, needing(999))
		same(t, fmt.Sprint("after ", runs), b.Step("test", "golang"), sizing.Learned{Request: quantity.Amounts{CPU: 500, Memory: want * mib}, Builds: min(runs, 100), Measured: 999 * mib})
	}
}

func TestAHeavierRunRaisesTheFigureAtOnceAndAgesOut(t *testing.T) {
	for name, c := range map[string]struct {
		heavy  int64
		period time.Duration
		lasts  int
	}{
		"a little heavier":       {1200, time.Minute, 100},
		"a freak":                {1600, time.Minute, 20},
		"a freak, built daily":   {9000, dayLength, 20},
		"a freak, built weekly":  {9000, 7 * dayLength, 5},
		"a freak, built monthly": {9000, 30 * dayLength, 5},
	} {
		b := newBuilder()
		b.period = c.period
		b.run(10, needing(1000))
		b.run(1, needing(c.heavy))
		lasted := 0
		for ; b.memory() > c.heavy && lasted < 200; lasted++ {
			b.run(1, needing(1000))
		}
		same(t, name, lasted, c.lasts)
	}
}

func TestAStepThatHasBecomeLighterComesDown(t *testing.T) {
	b, light := newBuilder(), needing(99)
	light.CPU = 100
	b.run(100, needing(1000))
	b.run(20, light)
	same(t, "CPU and memory", []int64{b.cpu(), b.memory()}, []int64{100, 108})
}

func TestOnlyACompleteRunBringsASizeDown(t *testing.T) {
	for quality, want := range map[need.Quality]int64{need.Exact: 109, need.CutShort: 1179, need.Bystander: 1179} {
		b, idle := newBuilder(), needing(99)
		idle.Quality = quality
		b.run(5, needing(999))
		b.run(20, idle)
		same(t, fmt.Sprint("after 20 runs of quality ", quality), b.memory(), want)
	}
}

func TestARunThatIsHeavyNowAndThenStaysCovered(t *testing.T) {
	b := newBuilder()
	b.run(1, needing(3000))
	for range 10 {
		b.run(15, needing(200))
		if b.memory() < 3000 {
			t.Fatalf("it has come down to %dMiB", b.memory())
		}
		b.run(1, needing(2900))
	}
}

func TestASteadyDeclineKeepsFewPeaksAndIsNeverUnderrated(t *testing.T) {
	b := newBuilder()
	for i := range int64(300) {
		b.run(1, needing(5000-i))
		kept, highest := b.classes[0].steps[0].memory.Exact, (5000-max(i-99, 0))*mib
		if got := kept.Highest(); len(kept.Peaks) > need.MaxPeaks || got < highest || got > highest+25*mib {
			t.Fatalf("run %d: %d peaks, the highest %dMiB for %dMiB", i, len(kept.Peaks), got/mib, highest/mib)
		}
	}
}

func TestAKillRaisesTheNextBuildByHalfUntilRunsShowLess(t *testing.T) {
	b := newBuilder()
	b.run(1, killedAt(256, -1))
	same(t, "with no other run", b.Step("test", "golang"), sizing.Learned{Request: quantity.Amounts{CPU: 500, Memory: 384 * mib}, Builds: 1, CPUAtLeast: true, MemoryAtLeast: true})
	b.run(19, needing(99))
	same(t, "19 runs later", b.memory(), 384)
	b.run(1, needing(99))
	same(t, "20 runs later", b.memory(), 110)
	survived := killedAt(400, 400) // a child was killed, and the step passed
	survived.Reason = Passed
	b.run(1, survived)
	same(t, "after a kill in a step that passed", b.memory(), 600)
}

func TestKillsDoNotFeedOnThemselves(t *testing.T) {
	b := newBuilder()
	b.run(1, killedAt(128, 10))
	for range 200 {
		b.run(1, killedAt(b.memory(), 10))
		b.run(1, needing(10))
	}
	same(t, "after evictions at whatever it was given", b.memory(), 432)
	b.run(1, killedAt(1000, 1000))
	same(t, "after one at a size that it was seen to use", b.memory(), 1500)
	atLimit := killedAt(2000, 10)
	atLimit.Quality, atLimit.Limit.Memory = need.KilledAtLimit, 2000*mib
	b.run(50, atLimit)
	same(t, "after kills at its limit", b.memory(), 3000)
}

func TestALowerBoundRaisesButAgesOnlyItsLike(t *testing.T) {
	bound := func(cpu, memory int64) Step {
		step := needing(memory)
		step.CPU, step.CPUAtLeast, step.Quality = cpu, true, need.Partial
		return step
	}
	b := newBuilder()
	b.run(5, needing(999))
	b.run(200, bound(50, 10))
	same(t, "after lower ones", []int64{b.cpu(), b.memory()}, []int64{500, 1179})
	b.run(1, bound(1500, 1999))
	same(t, "after a higher one", b.Step("test", "golang"), sizing.Learned{Request: quantity.Amounts{CPU: 1500, Memory: 2169 * mib}, Builds: 100, CPUAtLeast: true, Measured: 1999 * mib})
	b.run(20, bound(50, 10))
	same(t, "once that has aged", []int64{b.cpu(), b.memory()}, []int64{500, 1179})
}

func TestTheOneRunOfAPluginThatWasLongEnoughToMeasureAgesOut(t *testing.T) {
	slow, unmeasured := needing(1000), needing(-1)
	slow.CPUAtLeast, slow.Quality, unmeasured.CPU = true, need.Partial, -1
	b := newBuilder()
	b.run(1, slow)
	b.run(19, unmeasured)
	same(t, "19 runs later", []int64{b.cpu(), b.memory()}, []int64{500, 1580})
	b.run(1, unmeasured)
	same(t, "20 runs later", b.Step("test", "golang").Request, quantity.Amounts{})
}

func TestCPUHasACeilingAndAShortStepHoldsLittle(t *testing.T) {
	for _, c := range []struct {
		need    int64
		elapsed time.Duration
		want    int64
	}{{64_000, time.Hour, 2000}, {731, time.Minute, 740}, {1000, time.Second, 100}, {0, time.Minute, 10}, {-1, time.Minute, 0}} {
		b, step := newBuilder(), needing(10)
		step.CPU, step.Elapsed = c.need, c.elapsed
		b.run(1, step)
		same(t, fmt.Sprint(c), b.cpu(), c.want)
	}
}

func TestTheDiskIsLearnedLikeMemory(t *testing.T) {
	b := newBuilder()
	b.run(1, needing(10))
	same(t, "unmeasured", b.Summary().Disk, sizing.Learned{})
	for range 5 {
		stage := b.stage()
		stage.Disk = 999 * mib
		b.Add(stage)
	}
	same(t, "measured", b.Summary().Disk, sizing.Learned{Request: quantity.Amounts{Storage: 1179 * mib}, Builds: 5, Measured: 999 * mib})
	evicted := b.stage()
	evicted.Reason, evicted.DiskTooSmall = "evicted", 2000*mib
	b.Add(evicted)
	same(t, "evicted", b.Summary().Disk.Request.Storage, 3000*mib)
}

func TestAnotherImageLearnsAfreshAndOnlyAFewAreKept(t *testing.T) {
	b := newBuilder()
	b.run(5, needing(999))
	for i, image := range []string{"rust", "node", "gcc"} {
		same(t, "the first image", b.memory(), 1179)
		same(t, image, b.Step("test", image), sizing.Learned{})
		step := needing(99)
		step.Image = image
		b.run(1, step)
		same(t, "images", len(b.Summary().Steps), min(i+2, maxImages))
	}
	same(t, "the first image and the last", []int64{b.memory(), b.Step("test", "gcc").Request.Memory}, []int64{0, 157 * mib})
}

func TestAStepCannotClaimMoreThanItsLimitOrTheBounds(t *testing.T) {
	b, forged := newBuilder(), needing(0)
	forged.CPU, forged.Memory, forged.Limit.Memory = math.MaxInt64, math.MaxInt64, 99*mib
	b.run(1, forged)
	same(t, "with a limit", b.memory(), 157)
	forged.Limit.Memory, forged.TooSmall = 0, math.MaxInt64
	b.run(1, forged)
	same(t, "with none", b.Step("test", "golang").Request, quantity.Amounts{CPU: 2000, Memory: quantity.TiB})
}

func TestNoHistoryProposesNothing(t *testing.T) {
	for kind := range Fork + 1 {
		same(t, "sizes", Evidence{}.Propose(query(Class{Kind: kind}, true, needing(0))), Proposal{Steps: []sizing.Learned{{}}})
	}
}

func TestOnlyARunThatTeachesAndPassesCanLowerAFigure(t *testing.T) {
	for seed := range uint64(20) {
		r, b := rand.New(rand.NewPCG(seed, 0)), newBuilder()
		for range 150 {
			stage, before, disk := b.randomStage(r), b.Summary().Steps, b.Summary().Disk
			stage.Class = randomClass(r)
			b.Add(stage)
			if stage.Reason == Passed {
				continue
			}
			if b.Summary().Disk.Request.Storage < disk.Request.Storage {
				t.Fatalf("seed %d: %+v has lowered the disk", seed, stage)
			}
			for _, was := range before {
				teaches := func(s Step) bool {
					return s.Name == was.Step && (s.Reason == Passed || s.TooSmall > 0 && s.Image != was.Image)
				}
				if now := b.Step(was.Step, was.Image).Request; !slices.ContainsFunc(stage.Steps, teaches) && (now.CPU < was.Request.CPU || now.Memory < was.Request.Memory) {
					t.Fatalf("seed %d: %+v has lowered %+v to %+v", seed, stage, was, now)
				}
			}
		}
	}
}
