package sizing

import "github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"

// Needed gives what the pod has to reserve once the marked steps are over: the sum of the
// others under Sum, their peak under Peak, and under Auto the sum of what they write or the
// peak with what was learned. The stage total stays a floor, as steps that ask for nothing count on it.
func (r Result) Needed(over []bool) quantity.Amounts {
	needed := r.Total
	for _, resource := range []quantity.Resource{quantity.CPU, quantity.Memory} {
		weights := make([]int64, len(r.Steps))
		var sum, unestimated, peak int64
		for i, step := range r.Steps {
			if !over[i] {
				weights[i] = step.Base.Get(resource)
				sum, unestimated = sum+weights[i], unestimated+step.unestimated.Get(resource)
			}
		}
		switch {
		case r.Reserve == Sum, r.Reserve == Auto && unestimated == sum:
			unestimated = sum
		case r.Reserve == Peak:
			unestimated = 0
			fallthrough
		default:
			for _, i := range heaviestTogether(r.input.Steps, weights) {
				peak += weights[i]
			}
		}
		needed.Set(resource, min(max(unestimated, peak, r.floor.Get(resource)), r.Total.Get(resource)))
	}
	return needed
}
