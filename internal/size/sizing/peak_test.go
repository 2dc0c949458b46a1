package sizing

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestStepsInARowReserveOnlyTheLargest(t *testing.T) {
	step := Step{Request: amounts(2000, 1000).Or(disk(10)), Limit: amounts(3000, 0)}
	in := Input{Steps: chain(step, step, step), Reserve: Peak}
	result := mustSize(t, in)
	same(t, written(result, "cpu"), "667m/3 667m/3 666m/3")
	same(t, written(result, "memory"), "334Mi 333Mi 333Mi")
	same(t, written(result, "ephemeral-storage"), "10Mi 10Mi 10Mi")
	same(t, result.Steps[0].RequestRules, Rules{ScaledToPeak, ScaledToPeak, OwnRequest})
	same(t, result.PeakIsSmaller(), false)

	in.Reserve = Auto
	auto := mustSize(t, in)
	same(t, written(auto, "cpu"), "2/3 2/3 2/3")
	same(t, auto.Peak, result.Total)
	same(t, auto.PeakIsSmaller(), true)
}

func TestThePeakKeepsTheStageTotalAndTheMinimum(t *testing.T) {
	steps := chain(Step{}, Step{Request: amounts(900, 0)}, Step{Request: amounts(1000, 0)})
	same(t, written(mustSize(t, Input{Steps: steps, Reserve: Peak, Minimum: amounts(100, 0)}), "cpu"), "100m 450m 500m")
	same(t, mustSize(t, Input{Steps: steps, Reserve: Peak, Total: amounts(1500, 0)}).Total.CPU, 1500)
}

func TestAServiceCountsBesideAllButItsAncestors(t *testing.T) {
	result := mustSize(t, Input{Steps: chain(
		Step{Name: "clone", Request: amounts(100, 900)},
		Step{Name: "db", Request: amounts(500, 200), Detached: true},
		Step{Name: "migrate", Request: amounts(100, 100)},
		Step{Name: "test", Request: amounts(1000, 300)},
	)})
	same(t, result.Peak, amounts(1500, 900))
	same(t, result.PeakCPU, []string{"db", "test"})
	same(t, result.PeakMemory, []string{"clone"})
}

// randomGraph returns steps whose order says nothing about their dependencies.
func randomGraph(random *rand.Rand, n int) []Step {
	steps, place, density := make([]Step, n), random.Perm(n), random.Float64()*0.7
	for i, at := range place {
		steps[at] = Step{Name: strconv.Itoa(at), Detached: random.IntN(6) == 0}
		for _, before := range place[:i] {
			if random.Float64() < density {
				steps[at].After = append(steps[at].After, before)
			}
		}
	}
	return steps
}

func ancestors(steps []Step, i int) (set uint) {
	for _, before := range steps[i].After {
		set |= 1<<before | ancestors(steps, before)
	}
	return set
}

// weigher weighs a set of steps, or gives -1 if they cannot run together.
func weigher(steps []Step, weights []int64) func(set uint) int64 {
	var ending uint
	before := make([]uint, len(steps))
	for i, step := range steps {
		before[i] = ancestors(steps, i)
		if !step.Detached {
			ending |= 1 << i
		}
	}
	return func(set uint) (weight int64) {
		for i := range steps {
			if set&(1<<i) == 0 {
				continue
			}
			if set&before[i]&ending != 0 {
				return -1
			}
			weight += weights[i]
		}
		return weight
	}
}

func TestThePeakIsWhatTryingEverySetFinds(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 1))
		steps := randomGraph(random, 1+random.IntN(11))
		weights := make([]int64, len(steps))
		for i := range weights {
			weights[i] = random.Int64N(2 << (seed % 12))
		}
		weigh := weigher(steps, weights)
		var want int64
		for set := range uint(1) << len(steps) {
			want = max(want, weigh(set))
		}
		graph, err := withoutImplied(steps)
		if err != nil {
			t.Fatal(err)
		}
		var found uint
		for _, i := range heaviestTogether(graph, weights) {
			found |= 1 << i
		}
		if got := weigh(found); got != want {
			t.Fatalf("seed %d: set %b weighs %d; want %d", seed, found, got, want)
		}
	}
}

func BenchmarkSize500Steps(b *testing.B) {
	for _, shape := range []struct {
		name  string
		waits func(step, before int) bool
	}{
		{"chain", func(step, before int) bool { return before == step-1 }},
		{"fan-out", func(step, before int) bool { return before == 0 || step == 499 }},
		{"layers", func(step, before int) bool { return before/25 == step/25-1 }},
		{"dense", func(step, before int) bool { return (step*31+before*before)%7 < 4 }},
		{"sparse", func(step, before int) bool { return (step*step*31+before*before*17+step*before)%101 < 4 }},
		{"two halves", func(step, before int) bool { return before < 250 && step >= 250 && (step*31+before*before)%7 < 4 }},
		{"complete", func(int, int) bool { return true }},
	} {
		random := rand.New(rand.NewPCG(1, 1))
		in := Input{Steps: make([]Step, 500), Reserve: Peak}
		for i := range in.Steps {
			in.Steps[i].Request = amounts(1+random.Int64N(4000), 1+random.Int64N(4000))
			for before := range i {
				if shape.waits(i, before) {
					in.Steps[i].After = append(in.Steps[i].After, before)
				}
			}
		}
		b.Run(shape.name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Size(in); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
