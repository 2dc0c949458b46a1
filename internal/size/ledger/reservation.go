package ledger

import (
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// maxIntervals bounds the work for a stage of hundreds of steps, at the price of a figure that is slightly high.
const maxIntervals = 32

// reservation gives what a pod of these sizes would have held, had its steps ended when this stage's did, and used as much.
func (s Stage) reservation(sizes sizing.Result) (held quantity.OverTime) {
	if s.Placed.IsZero() || len(sizes.Steps) != len(s.Steps) || len(s.Steps) == 0 {
		return held
	}
	starts, ends := make([]time.Time, len(s.Steps)), make([]time.Time, len(s.Steps))
	for i := range s.Steps {
		starts[i], ends[i] = s.span(i)
	}
	moments := slices.SortedFunc(slices.Values(ends), time.Time.Compare)
	if !s.Shrinks {
		return sizes.Total.For(max(moments[len(moments)-1].Sub(s.Placed), 0))
	}
	since, over := s.Placed, make([]bool, len(ends))
	for interval := range slices.Chunk(moments, 1+len(moments)/maxIntervals) {
		if until := interval[len(interval)-1]; until.After(since) {
			var used int64
			for i, end := range ends {
				over[i] = !end.After(since)
				if !over[i] && starts[i].Before(interval[0]) {
					used += max(useOf(s.Steps[i]).Memory, 0)
				}
			}
			size := sizes.Needed(over)
			size.Memory = s.Sizes.Grown(size.Memory, used)
			held, since = held.Plus(size.For(until.Sub(since))), until
		}
	}
	return held
}

// scaled gives held × other ÷ actual. That way a pod of the same sizes shows no saving, whatever the model leaves out.
func scaled(held, other, actual quantity.OverTime) quantity.OverTime {
	if actual.CoreSeconds > 0 {
		held.CoreSeconds *= other.CoreSeconds / actual.CoreSeconds
	}
	if actual.ByteSeconds > 0 {
		held.ByteSeconds *= other.ByteSeconds / actual.ByteSeconds
	}
	return held
}
