package history

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
)

// rerunAt gives a run that its node killed, and that passed in the next attempt.
func rerunAt(size, measured int64) Step {
	step := killedAt(size, measured)
	step.Reason = Passed
	return step
}

func failedAt(memory int64) Step {
	step := needing(memory)
	step.Reason, step.Quality = "step_failed", need.CutShort
	return step
}

func TestARepeatableStepDoesWithoutItsRareHeavyRuns(t *testing.T) {
	type runs = []Step
	usual, heavy, leak := needing(100), needing(300), killedAt(900, 900)
	times := func(count int, steps ...Step) runs { return slices.Repeat(steps, count) }
	for name, c := range map[string]struct {
		runs runs
		// These are in MiB.
		repeatable, other, measured int64
	}{
		"the latest run":                 {append(times(9, usual), heavy), 113, 339, 100},
		"the first of three":             {runs{heavy, usual, usual}, 125, 374, 100},
		"one of two":                     {runs{heavy, usual}, 399, 399, 300},
		"two of five":                    {runs{usual, usual, heavy, heavy, usual}, 118, 354, 100},
		"two of four":                    {runs{heavy, usual, heavy, usual}, 362, 362, 300},
		"four of twenty":                 {times(4, heavy, usual, usual, usual, usual), 111, 332, 100},
		"five of twenty":                 {times(5, heavy, usual, usual, usual), 332, 332, 300},
		"no clear gap":                   {append(times(9, usual), needing(200)), 226, 226, 200},
		"too far to grow":                {append(times(9, usual), needing(1100)), 1243, 1243, 1100},
		"two in a row":                   {append(times(8, usual), heavy, heavy), 339, 339, 300},
		"a kill that a rerun cured":      {append(times(10, usual), rerunAt(250, 300)), 113, 375, 100},
		"a leak that a rerun cured":      {append(times(9, usual), rerunAt(900, 100)), 114, 1350, 100},
		"two such":                       {append(times(10, usual), rerunAt(250, 300), rerunAt(250, 300)), 339, 375, 300},
		"a kill that lost the build":     {append(times(10, usual), leak), 1350, 1350, 100},
		"a usual run after it":           {append(times(9, usual), leak, usual), 113, 1350, 100},
		"a huge leak":                    {append(times(9, usual), killedAt(9000, 9000), usual), 113, 13500, 100},
		"a heavy run after it":           {append(times(9, usual), killedAt(120, 120), needing(400)), 452, 452, 400},
		"a heavy run that failed":        {append(times(10, usual), failedAt(300)), 339, 339, 100},
		"a usual run after that":         {append(times(9, usual), failedAt(300), usual), 113, 339, 100},
		"failed runs show nothing usual": {append(runs{heavy}, times(9, failedAt(100))...), 474, 474, 300},
	} {
		b := newBuilder()
		for _, step := range c.runs {
			b.run(1, step)
		}
		other := b.propose(query(Class{}, false, usual)).Steps[0]
		same(t, name, []int64{b.usual(), other.Request.Memory / mib, other.Measured / mib}, []int64{c.repeatable, c.other, c.measured})
		same(t, name+", for a rerun", cmp.Or(other.Usual, other.Request.Memory)/mib, c.repeatable)
	}
}

func TestTheUsualSizeCoversWhatWasMeasuredAndNoFailedRunLowersIt(t *testing.T) {
	for seed := range uint64(20) {
		r, b := rand.New(rand.NewPCG(seed, 1)), newBuilder()
		for range 100 {
			size, before := (80+r.Int64N(40))*pick[int64](r, 1, 1, 1, 1, 1, 1, 3, 20), b.usual()
			step := pick(r, needing(size), needing(size), needing(size), failedAt(size), killedAt(size, size), rerunAt(size/2, size))
			b.run(1, step)
			got := b.propose(query(Class{}, true, step)).Steps[0]
			if got.Measured > got.Request.Memory || b.usual() > b.memory() || step.Reason != Passed && b.usual() < max(before, size) {
				t.Fatalf("seed %d: after %+v it is %+v, from %dMiB", seed, step, got, before)
			}
		}
	}
}

// A run that needs more than its size is taken to hold a quarter more than it needs, once its pod has grown.
func TestAFleetWithRareHeavyBuildsReservesLittleMoreThanItUses(t *testing.T) {
	const builds, atOnce = 12, 3
	r := rand.New(rand.NewPCG(1, 2))
	var reserved, used int64
	for range 200 {
		b, runs := newBuilder(), make([]int64, builds)
		for i := range runs {
			runs[i] = (160 + r.Int64N(81)) * pick[int64](r, 1, 1, 1, 1, 1, 1, 1, 1, 1, 3)
			if i >= atOnce {
				b.run(1, needing(runs[i-atOnce]))
			}
			if i < 5 {
				continue
			}
			size := b.usual()
			if size < runs[i] {
				size = runs[i] * 5 / 4
			}
			reserved, used = reserved+size, used+runs[i]
		}
	}
	ratio := float64(reserved) / float64(used)
	same(t, fmt.Sprintf("%.2f is at most 1.45", ratio), ratio <= 1.45, true)
	t.Logf("the ratio is %.2f", ratio)
}
