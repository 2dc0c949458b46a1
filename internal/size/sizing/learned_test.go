package sizing

import (
	"math/rand/v2"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func learned(milli, mebibytes int64) Learned {
	return Learned{Request: amounts(milli, mebibytes), Builds: 12}
}

// unsized is a pipeline in which only one step writes a number.
func unsized(learn Learn, reserve Reserve) Input {
	return Input{Minimum: amounts(1, 4), Total: amounts(100, 100), Learn: learn, Reserve: reserve, Steps: chain(
		Step{Name: "clone", Clone: true},
		Step{Name: "build", Learned: learned(2000, 900)},
		Step{Name: "test", Learned: learned(1000, 500)},
		Step{Name: "publish", Request: amounts(0, 200), Learned: learned(50, 700)},
	)}
}

func TestLearnedFiguresStandInForRequestsThatAreNotWritten(t *testing.T) {
	for _, c := range []struct {
		learn   Learn
		reserve Reserve
		want    quantity.Amounts
	}{
		{Off, Auto, amounts(100, 212)},
		{Show, Auto, amounts(100, 212)},
		{Apply, Sum, amounts(3051, 1604)},
		{Apply, Auto, amounts(2000, 900)},
	} {
		result := mustSize(t, unsized(c.learn, c.reserve))
		same(t, result.Total, c.want)
		same(t, result.Steps[3].Request.Memory, 200*quantity.MiB)
		same(t, result.IsEstimated(), c.learn == Apply)
	}
}

func TestTheTableSaysWhatWasLearned(t *testing.T) {
	same(t, mustSize(t, unsized(Apply, Auto)).Summary(), `Reserved for this stage:
  STEP     CPU    MEMORY  RULE
  clone    1m     4MiB    no request set
  build    2000m  900MiB  learned from 12 builds
  test     1000m  500MiB  learned from 12 builds
  publish  50m    200MiB  learned from 12 builds (cpu), own request (memory)
  (pod)    2000m  900MiB  the peak; the sum is 3051m, 1604MiB
`)
	shown := unsized(Show, Auto)
	shown.Steps = shown.Steps[:3]
	result := mustSize(t, shown)
	same(t, result.Summary(), "Reserved for this stage: 100m of CPU, 100MiB of memory (no request set).\n"+
		"With learn: apply it would be 2000m of CPU, 900MiB of memory (learned from 12 builds).\n")
	mentions(t, result.Explain(), "With learn: apply", "900MiB  learned from 12 builds")
}

func TestWithNoNumberWrittenThePodsRowHasThePeakAndTheDisk(t *testing.T) {
	in := unsized(Apply, Auto)
	in.Steps, in.Disk = in.Steps[:3], Learned{Request: disk(3000), Builds: 3}
	result := mustSize(t, in)
	same(t, result.Summary(), `Reserved for this stage:
  STEP   CPU    MEMORY  STORAGE  RULE
  clone  1m     4MiB    -        no request set
  build  2000m  900MiB  -        learned from 12 builds
  test   1000m  500MiB  -        learned from 12 builds
  (pod)  2000m  900MiB  3000MiB  the most that the steps need at once; the sum is 3001m, 1404MiB; disk learned from 3 builds
`)
	mentions(t, result.Explain(), "no request is written, so the pod reserves the most that the steps need at once")

	in.Total.Storage = 4000 * quantity.MiB
	mentions(t, mustSize(t, in).Summary(), "-        learned from 12 builds\n", "4000MiB  the most", "1404MiB\n")
}

func TestAPodWithEstimatesHasAPeakThatNoMinimumInflates(t *testing.T) {
	in := Input{Minimum: amounts(0, 64), Steps: chain(Step{Name: "a"}, Step{Name: "b", Default: amounts(0, 512)}, Step{Name: "c"})}
	result := mustSize(t, in)
	same(t, []int64{result.Total.Memory >> 20, result.Sum.Memory >> 20, result.Peak.Memory >> 20}, []int64{512, 640, 512})

	in.Steps[1], in.Reserve = Step{Name: "b", Request: amounts(0, 512), After: []int{0}}, Peak
	same(t, mustSize(t, in).Total.Memory>>20, 537)
}

func TestThePeakTakesBackNoRaiseAfterAnEviction(t *testing.T) {
	for _, reserve := range []Reserve{Peak, Auto} {
		in := unsized(Apply, reserve)
		in.TooSmall.Pod = amounts(0, 900)
		same(t, mustSize(t, in).Total.Memory>>20, 1350)
	}
}

func TestAnImagesDefaultHoldsUntilALearnedFigureIsApplied(t *testing.T) {
	for _, c := range []struct {
		learn   Learn
		learned Learned
		want    quantity.Amounts
	}{
		{Apply, Learned{}, amounts(500, 300)},
		{Show, learned(20, 40), amounts(500, 300)},
		{Apply, learned(20, 40), amounts(20, 40)},
		{Apply, Learned{Request: amounts(20, 40), Builds: 1, CPUAtLeast: true}, amounts(500, 40)},
		{Apply, Learned{Request: amounts(20, 40), Builds: 1, MemoryAtLeast: true}, amounts(20, 300)},
	} {
		same(t, mustSize(t, Input{Learn: c.learn, Steps: []Step{{Name: "a", Default: amounts(500, 300), Learned: c.learned}}}).Total, c.want)
	}
	// The containers that a privileged step starts are not measured.
	dind := Step{Name: "a", Privileged: true, Default: amounts(500, 300), Learned: learned(20, 40)}
	same(t, mustSize(t, Input{Learn: Apply, Steps: []Step{dind}}).Total, amounts(500, 300))
}

func TestTheStageGetsItsLearnedDiskUnlessThePipelineWritesOne(t *testing.T) {
	in := unsized(Apply, Auto)
	in.Total.Storage, in.Disk = 100*quantity.MiB, Learned{Request: disk(3000), Builds: 3}
	same(t, mustSize(t, in).Total.Storage, 3000*quantity.MiB)
	in.From.Total.Storage.Kind = OfPipeline
	same(t, mustSize(t, in).Total.Storage, 100*quantity.MiB)
	in.From.Total.Storage, in.Steps[1].Request = Origin{}, disk(200)
	same(t, mustSize(t, in).Total.Storage, 200*quantity.MiB)
}

func TestLearningLowersNoLimitThatARatioMakes(t *testing.T) {
	in := Input{Learn: Apply, Minimum: amounts(1, 4), Total: amounts(0, 300), LimitRanges: ranges(t, "type: Container, maxLimitRequestRatio: {memory: 2}"),
		Steps: chain(Step{Name: "light", Learned: learned(0, 8)}, Step{Name: "new"}, Step{Name: "heavy", Learned: learned(0, 900)})}
	result := mustSize(t, in)
	same(t, []int64{result.Steps[0].Limit.Memory >> 20, result.Steps[1].Limit.Memory >> 20, result.Steps[2].Limit.Memory >> 20}, []int64{200, 200, 1800})
}

func TestEachFigureKnowsWhoSetIt(t *testing.T) {
	policy := Origin{OfPolicy, "default"}
	in := Input{Limit: amounts(0, 512), Maximum: amounts(700, 0), Learn: Apply, LimitRanges: ranges(t, "type: Container, default: {cpu: 2}"),
		Steps: []Step{{Name: "a", Limit: amounts(0, 256), Request: amounts(900, 0), Learned: learned(0, 100)}, {Name: "b"}}}
	in.From.Limit.Memory = policy
	a, b := mustSize(t, in).Steps[0], mustSize(t, in).Steps[1]
	same(t, []Origin{a.LimitFrom.Memory, a.MaxLimitFrom.Memory, b.LimitFrom.Memory, a.RequestFrom.Memory, a.RequestFrom.CPU},
		[]Origin{{Kind: OfStep}, policy, policy, {Kind: OfHistory}, {OfVariable, "DRONE_RESOURCE_MAX_REQUEST_CPU"}})
	same(t, b.LimitFrom.CPU.Kind, OfLimitRange)
}

func randomLearnedInput(seed uint64) (Input, *rand.Rand) {
	in, random := randomInput(seed)
	in.Learn, in.Reserve = Apply, []Reserve{Sum, Peak, Auto}[seed%3]
	for i := range in.Steps {
		in.Steps[i].Learned = Learned{Request: someAmounts(random, 5000), Builds: 3}
		in.Steps[i].Learned.Request.Storage = 0
	}
	return in, random
}

func TestLearningKeepsTheRulesForAnyPipeline(t *testing.T) {
	for seed := range uint64(3000) {
		in, _ := randomLearnedInput(seed)
		applied := mustSize(t, in)
		in.Learn = Show
		today := mustSize(t, in)
		same(t, today.IfApplied.Total, applied.Total)
		for _, r := range []quantity.Resource{quantity.CPU, quantity.Memory} {
			var weights []int64
			for i, step := range applied.Steps {
				most := min(orNoBound(step.Limit.Get(r)), orNoBound(in.Maximum.Get(r)))
				want := today.Steps[i].Base.Get(r)
				if in.Steps[i].Request.Get(r) == 0 {
					want = max(want, min(in.Steps[i].Learned.Request.Get(r), most))
				}
				keeps := in.Reserve == Peak || step.Request.Get(r) >= today.Steps[i].Base.Get(r)
				if step.Base.Get(r) != want || step.Request.Get(r) > most || step.Limit != today.Steps[i].Limit || !keeps {
					t.Fatalf("seed %d: %s of %+v; want %d, and the limits of %+v", seed, r, step, want, today.Steps[i])
				}
				weights = append(weights, want)
			}
			if total := applied.Total.Get(r); total < applied.Peak.Get(r) || total > applied.Sum.Get(r) {
				t.Fatalf("seed %d: the pod reserves %d of %s, outside its peak %+v and its sum %+v", seed, total, r, applied.Peak, applied.Sum)
			}
			want := max(today.Total.Get(r), heaviest(in.Steps, weights))
			if got := applied.Total.Get(r); in.Reserve == Auto && (got <= want-grain(r) || got >= want+grain(r)) || got < heaviest(in.Steps, weights) {
				t.Fatalf("seed %d: under %s the pod reserves %d of %s; want %d", seed, in.Reserve, got, r, want)
			}
		}
	}
}

// heaviest finds the peak by trying every set of steps.
func heaviest(steps []Step, weights []int64) (peak int64) {
	weigh := weigher(steps, weights)
	for set := range uint(1) << len(weights) {
		peak = max(peak, weigh(set))
	}
	return peak
}

func TestAPodNeedsWhatItsRemainingStepsDo(t *testing.T) {
	for seed := range uint64(3000) {
		in, random := randomLearnedInput(seed)
		result, over := mustSize(t, in), make([]bool, len(in.Steps))
		before := result.Total
		for _, next := range random.Perm(len(over)) {
			over[next] = true
			needed := result.Needed(over)
			for _, r := range []quantity.Resource{quantity.CPU, quantity.Memory} {
				weights, sum := make([]int64, len(over)), int64(0)
				for i, step := range result.Steps {
					if !over[i] {
						weights[i], sum = step.Base.Get(r), sum+step.Base.Get(r)
					}
				}
				floor := min(in.Total.Get(r), result.Total.Get(r))
				least, most := max(heaviest(in.Steps, weights), floor), max(sum, floor)
				if got := needed.Get(r); got < least || got > min(most, before.Get(r)) || in.Reserve == Sum && got != most || in.Reserve == Peak && got != least {
					t.Fatalf("seed %d: under %s, after %v the pod needs %d of %s; want %d to %d", seed, in.Reserve, over, got, r, least, most)
				}
			}
			before = needed
		}
	}
}
