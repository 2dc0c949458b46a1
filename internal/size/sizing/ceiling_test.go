package sizing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func measured(request, need int64) Learned {
	return Learned{Request: amounts(100, request), Builds: 3, Measured: need * quantity.MiB}
}

// memoryTried gives the pod's MiB under one ceiling after another.
func memoryTried(t *testing.T, in Input) (totals []int64) {
	t.Helper()
	for more := true; more; {
		result := mustSize(t, in)
		totals = append(totals, result.Total.Memory>>20)
		in.Ceiling, more = result.Smaller(quantity.Memory)
	}
	return totals
}

func TestHowAPodStepsDown(t *testing.T) {
	evicted := firstBuild(Step{Name: "a", Request: amounts(0, 300)})
	evicted.TooSmall.Steps = map[string]int64{"a": 700 * quantity.MiB}
	for name, c := range map[string]struct {
		in   Input
		want []int64
	}{
		"a written request":   {firstBuild(Step{Request: amounts(0, 5000)}), []int64{5004}},
		"a leak":              {firstBuild(Step{Learned: measured(9000, 200)}), []int64{9000, 5625, 3515, 2196, 1372, 857, 535, 367, 283, 241, 200}},
		"a margin":            {firstBuild(Step{Learned: measured(1100, 700)}), []int64{1100, 900, 700}},
		"a raise":             {evicted, []int64{1054, 948, 853, 767, 700, 502, 403, 304}},
		"parallel steps":      {sideBySide(firstBuild(Step{Learned: measured(600, 500)}, Step{Learned: measured(500, 400)})), []int64{1100, 900, 700, 600, 500}},
		"a step and services": {firstBuild(Step{Detached: true, Learned: measured(300, 200)}, Step{Learned: measured(600, 500)}, Step{Detached: true, Learned: measured(60, 50)}), []int64{900, 700}},
	} {
		t.Run(name, func(t *testing.T) { same(t, memoryTried(t, c.in), c.want) })
	}
}

func TestACeilingTakesFromAKilledStepLast(t *testing.T) {
	for _, reserve := range []Reserve{Auto, Peak, Sum} {
		in := sideBySide(firstBuild(
			Step{Name: "killed", Learned: measured(319, 200)}, Step{Name: "also killed", Learned: measured(50, 40)},
			Step{Name: "new", Kind: Commands}, Step{Name: "known", Learned: measured(150, 100)},
		))
		in.Reserve, in.TooSmall.Steps = reserve, map[string]int64{"killed": 319 * quantity.MiB, "also killed": 200 * quantity.MiB}
		for _, c := range []struct{ ceiling, killed, alsoKilled int64 }{{1500, 957, 300}, {1000, 479, 300}, {700, 320, 201}} {
			in.Ceiling = amounts(0, c.ceiling)
			result := mustSize(t, in)
			same(t, result.Total.Memory>>20, c.ceiling)
			for i, least := range []int64{c.killed, c.alsoKilled, 4, 100} {
				step := result.Steps[i+1]
				if step.Base.Memory>>20 < least || step.Request.Memory <= in.TooSmall.Steps[step.Name] {
					t.Errorf("%s, %dMiB: %q gets %dMiB, and its container %dMiB; want at least %d", reserve, c.ceiling, step.Name, step.Base.Memory>>20, step.Request.Memory>>20, least)
				}
			}
		}
	}
}

func TestARerunTriplesTheUsualSizeAndNotThatOfAHeavyRun(t *testing.T) {
	for tooSmall, want := range map[int64]int64{250: 796, 632: 948} {
		withHeavy := measured(796, 632)
		withHeavy.Usual = 250 * quantity.MiB
		in := firstBuild(Step{Name: "a", Learned: withHeavy})
		in.TooSmall.Steps = map[string]int64{"a": tooSmall * quantity.MiB}
		same(t, mustSize(t, in).Steps[1].Base.Memory>>20, want)
	}
}

func TestARerunComesWithinATenthOfTheLargestPodThatFits(t *testing.T) {
	in := firstBuild(Step{Name: "db", Kind: Entrypoint, Detached: true}, Step{Name: "a", Learned: measured(341, 300)})
	in.TooSmall.Steps = map[string]int64{"a": 341 * quantity.MiB}
	tried := memoryTried(t, in)
	for node := int64(350); node < tried[0]; node++ {
		if fits := tried[slices.IndexFunc(tried, func(total int64) bool { return total <= node })]; fits < node*9/10 {
			t.Fatalf("a node of %dMiB gets a pod of %dMiB, of %v", node, fits, tried)
		}
	}
}

func TestTheTableSaysWhatWasCutDownAndWhy(t *testing.T) {
	in := sideBySide(firstBuild(Step{Name: "known", Learned: measured(400, 400)}, Step{Name: "new", Kind: Commands}))
	in.Ceiling = amounts(5000, 700)
	result := mustSize(t, in)
	same(t, result.Summary(), `Reserved for this stage:
  STEP   CPU   MEMORY  RULE
  clone  50m   64MiB   built-in guess
  known  100m  400MiB  learned from 3 builds
  new    100m  300MiB  built-in guess (cpu), cut down to fit (memory)
  (pod)  200m  700MiB  cut down to fit
Cut down from 912MiB of memory, as a larger pod of this pipeline has fitted no node or quota.
`)
	same(t, result.Ceiling(), amounts(0, 700))
}

func TestTheDiskIsCutDownToWhatWasMeasured(t *testing.T) {
	in := firstBuild(Step{Kind: Commands})
	in.Disk, in.Ceiling = Learned{Request: disk(3000), Builds: 1, Measured: 2000 * quantity.MiB}, disk(1)
	same(t, mustSize(t, in).Total.Storage>>20, 2000)
}

func randomGuessedInput(t *testing.T, seed uint64) (Input, *rand.Rand) {
	in, random := randomLearnedInput(seed)
	in.Minimum = in.Minimum.Or(amounts(1, 4))
	sometimes := func(n int64) int64 { return n * (random.Int64N(4) / 3) }
	in.TooSmall = TooSmall{Steps: map[string]int64{}, Pod: quantity.Amounts{Memory: sometimes(3 * quantity.GiB), Storage: sometimes(quantity.GiB)}}
	in.Disk = Learned{Request: disk(sometimes(9000)), Measured: random.Int64N(9 * quantity.GiB)}
	for i := range in.Steps {
		step := &in.Steps[i]
		step.Name, step.Kind, step.Repeatable = string(rune('a'+i)), Kind(1+random.IntN(len(builtIn))), random.IntN(2) == 0
		step.Default, in.TooSmall.Steps[step.Name] = amounts(sometimes(700), sometimes(700)), sometimes(sometimes(2*quantity.GiB))
		if random.IntN(2) == 0 {
			step.Learned.Measured = random.Int64N(step.Learned.Request.Memory + 1)
		} else {
			step.Learned.Source = []Source{OtherBuilds, ImageInRepo, ImageElsewhere}[random.IntN(3)]
		}
	}
	if items := []string{"type: Container, maxLimitRequestRatio: {memory: 3}", "type: Pod, maxLimitRequestRatio: {memory: 3}", "type: Pod, min: {memory: 500Mi}"}; seed%5 == 0 {
		in.LimitRanges = ranges(t, items[random.IntN(len(items))])
	}
	return in, random
}

func TestACeilingKeepsTheRulesForAnyPipeline(t *testing.T) {
	for seed := range uint64(600) {
		in, random := randomGuessedInput(t, seed)
		whole, err := Size(in)
		if err != nil {
			continue
		}
		plain, err := whole.Under(func(in *Input) {
			in.Learn, in.TooSmall = Off, TooSmall{}
			for i := range in.Steps {
				in.Steps[i].Default = quantity.Amounts{}
			}
		})
		same(t, err, nil)
		r, before := quantity.Resources()[random.IntN(3)], whole
		for tries := 0; ; tries++ {
			ceiling, more := before.Smaller(r)
			if !more {
				break
			}
			in.Ceiling = ceiling
			result := mustSize(t, in)
			others := result.Total
			others.Set(r, whole.Total.Get(r))
			_, pod := readBounds(in.LimitRanges, r)
			if total := result.Total.Get(r); total > ceiling.Get(r) && !pod.ratio.set || total >= before.Total.Get(r) || others != whole.Total || tries > 30 {
				t.Fatalf("seed %d: try %d has %+v under a ceiling of %+v, after %+v", seed, tries, result.Total, ceiling, before.Total)
			}
			keepsWhatIsWrittenOrMeasured(t, seed, result, whole, plain, r)
			before = result
		}
		if slack := grain(r) * int64(len(in.Steps)); r == quantity.CPU && before.Total.CPU > plain.Total.CPU+slack {
			t.Fatalf("seed %d: the CPU stops at %d, and is %d without estimates", seed, before.Total.CPU, plain.Total.CPU)
		}
	}
}

func keepsWhatIsWrittenOrMeasured(t *testing.T, seed uint64, result, whole, plain Result, r quantity.Resource) {
	t.Helper()
	in, total := result.input, result.Total.Get(r)
	var written []int64
	for i, step := range result.Steps {
		firm := plain.Steps[i].Base.Get(r)
		written = append(written, firm)
		need := firm
		if r == quantity.Memory && whole.Steps[i].Estimated.Memory == FromHistory {
			need = max(need, min(step.Learned.Measured, whole.Steps[i].Base.Memory))
		}
		if in.Reserve == Peak {
			firm = step.MinRequest.Get(r)
		}
		if step.Request.Get(r) < firm || step.Base.Get(r) < need || total < need || step.Limit.Get(r) < plain.Steps[i].Limit.Get(r) {
			t.Fatalf("seed %d: in a pod of %d, %s of %+v; want a container of %d, and %d for the step", seed, total, r, step, firm, need)
		}
	}
	if least := max(heaviest(in.Steps, written), min(in.Total.Get(r), plain.Total.Get(r))); total < least {
		t.Fatalf("seed %d: the pod has %d of %s; want at least %d", seed, total, r, least)
	}
}
