package sizing

import (
	"cmp"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// someAmounts leaves half of its figures unset, and makes some no whole MiB.
func someAmounts(random *rand.Rand, most int64) (a quantity.Amounts) {
	for _, r := range quantity.Resources() {
		n := random.Int64N(2) * (1 + random.Int64N(most))
		if r != quantity.CPU && n > 0 {
			n = n*quantity.MiB + random.Int64N(2)*random.Int64N(quantity.MiB)
		}
		a.Set(r, n)
	}
	return a
}

func randomInput(seed uint64) (Input, *rand.Rand) {
	random := rand.New(rand.NewPCG(seed, 2))
	in := Input{
		Steps: randomGraph(random, 1+random.IntN(8)), Reserve: Sum,
		Minimum: someAmounts(random, 200), Maximum: someAmounts(random, 4000), Total: someAmounts(random, 9000), Limit: someAmounts(random, 6000),
	}
	for i := range in.Steps {
		in.Steps[i].Request, in.Steps[i].Limit = someAmounts(random, 2000), someAmounts(random, 3000)
	}
	return in, random
}

func orNoBound(n int64) int64 { return cmp.Or(n, 1<<55) }

func TestTheRulesHoldForAnyPipeline(t *testing.T) {
	for seed := range uint64(3000) {
		in, _ := randomInput(seed)
		result := mustSize(t, in)
		if again, _ := randomInput(seed); !reflect.DeepEqual(result, mustSize(t, again)) || !reflect.DeepEqual(in, again) {
			t.Fatalf("seed %d: the same input gave another pod, or the input was changed", seed)
		}
		for _, r := range quantity.Resources() {
			var sum, asked, room int64
			for i, step := range in.Steps {
				got := result.Steps[i]
				limit := min(orNoBound(step.Limit.Get(r)), orNoBound(in.Limit.Get(r)))
				most := min(limit, orNoBound(in.Maximum.Get(r)))
				least, request := min(max(step.Request.Get(r), in.Minimum.Get(r)), most), got.Request.Get(r)
				if request < least || request > most || orNoBound(got.Limit.Get(r)) != limit || (request > 0) != (got.RequestRules.Get(r) != NoRule) {
					t.Fatalf("seed %d: %s of %+v; want a request of %d to %d with its rule, and a limit of %d", seed, r, got, least, most, limit)
				}
				sum, asked, room = sum+request, asked+least, room+most
			}
			want := max(asked, min(in.Total.Get(r), room))
			if sum != result.Total.Get(r) || sum < want || sum >= want+grain(r) {
				t.Fatalf("seed %d: %s adds up to %d, reported as %d; want %d", seed, r, sum, result.Total.Get(r), want)
			}
		}
	}
}

func grain(r quantity.Resource) int64 { return amounts(1, 1).Or(disk(1)).Get(r) }

func TestThePeakCoversWhatRunsTogetherAndNeverExceedsTheSum(t *testing.T) {
	for seed := range uint64(3000) {
		in, _ := randomInput(seed)
		sum := mustSize(t, in)
		in.Reserve = Peak
		peak := mustSize(t, in)
		if peak.Total != sum.Peak || peak.Sum != sum.Total || peak.Total.Storage != sum.Total.Storage {
			t.Fatalf("seed %d: the totals under sum and peak disagree", seed)
		}
		for _, r := range []quantity.Resource{quantity.CPU, quantity.Memory} {
			var weights []int64
			for i, step := range peak.Steps {
				before, request := sum.Steps[i].Request.Get(r), step.Request.Get(r)
				if request > before || request < min(before, in.Minimum.Get(r)) || step.Limit != sum.Steps[i].Limit {
					t.Fatalf("seed %d: %s of %+v; under sum it had %d", seed, r, step, before)
				}
				weights = append(weights, min(before, max(in.Steps[i].Request.Get(r), in.Minimum.Get(r))))
			}
			want, weigh := min(in.Total.Get(r), sum.Total.Get(r)), weigher(in.Steps, weights)
			for set := range uint(1) << len(weights) {
				want = max(want, weigh(set))
			}
			if got := peak.Total.Get(r); got < want || got >= want+grain(r)+in.Minimum.Get(r)*int64(len(weights)) {
				t.Fatalf("seed %d: the pod reserves %d of %s; want %d", seed, got, r, want)
			}
		}
	}
}
