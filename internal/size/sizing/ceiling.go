package sizing

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/graph"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Smaller gives the next ceiling to try after this pod has fitted no node or quota for lack of some
// resources, or of any if none is named. It reports whether a ceiling can take anything more of those.
func (r Result) Smaller(lacks ...quantity.Resource) (ceiling quantity.Amounts, ok bool) {
	ceiling = r.input.Ceiling
	for _, resource := range quantity.Resources() {
		if len(lacks) > 0 && !slices.Contains(lacks, resource) {
			continue
		}
		if next := r.nextCeiling(resource); next > 0 {
			ceiling.Set(resource, next)
			ok = true
		}
	}
	return ceiling, ok
}

// nextCeiling gives one that makes the pod smaller, or 0. It stops on the way at what the steps are known to need together.
func (r Result) nextCeiling(resource quantity.Resource) int64 {
	const lowest = 1
	total := r.Total.Get(resource)
	totalUnder := func(ceiling int64) int64 {
		in := r.input
		in.Ceiling.Set(resource, ceiling)
		other, err := sizeColumns(in)
		if err != nil {
			return total
		}
		return other.Total.Get(resource)
	}
	goal := totalUnder(lowest)
	if goal >= total {
		return 0
	}
	evident := r.evident.Get(resource)
	if evident > goal && evident < total {
		goal = evident
	}
	rungs := []int64{stepDown(total, goal, unitOf(resource))}
	// A rerun may need all that a node has. Far above any raise, small steps would only cost pods.
	if resource == quantity.Memory && r.input.TooSmall.lacksMemory() && evident < total && total <= 4*goal {
		rungs = slices.Insert(rungs, 0, max(roundDown(total-total/10, unitOf(resource)), goal))
	}
	for _, next := range rungs {
		// A LimitRange's ratio for pods can give back what a small step takes.
		if next > 0 && totalUnder(next) < total {
			return next
		}
	}
	return lowest
}

// stepDown takes up to three eighths, so that five steps make a tenth. Near the goal it takes
// half the distance, as the largest pod that fits is the safest, and then the rest.
func stepDown(total, goal, unit int64) int64 {
	if total-goal <= total/4 {
		return goal
	}
	return max(roundDown(max(total/8*5, goal+(total-goal)/2), unit), goal)
}

// Ceiling gives the ceiling that the pod was sized with, in the figures in which that made it smaller.
func (r Result) Ceiling() (ceiling quantity.Amounts) {
	for _, resource := range quantity.Resources() {
		if r.Total.Get(resource) < r.uncut.Get(resource) {
			ceiling.Set(resource, r.input.Ceiling.Get(resource))
		}
	}
	return ceiling
}

// cutToCeiling takes guesses and margins from the steps, and only then a rerun's raises.
// If what was measured of parallel steps is still too much, they keep their figures, and allot cuts the pod.
func (c *column) cutToCeiling() {
	c.evident = roundUp(max(c.together(c.seenNeed), c.tooSmall.Pod.Get(c.resource)), c.unit())
	if c.ceiling == 0 || !c.exceedsWritten() {
		c.ceiling = 0
		return
	}
	least := max(c.total, c.pod.min.value, c.measuredTotal, c.peakOf((*cell).written), c.largestAlone())
	c.ceiling = max(roundDown(c.ceiling, c.unit()), roundUp(least, c.unit()))
	before := c.figures((*cell).requested)
	if c.resource == quantity.Memory && len(c.tooSmall.Steps) > 0 {
		c.lowerStepsTo(c.ceiling, c.keepsOfRaise(func(int64) int64 { return unbounded }))
		c.lowerStepsTo(c.ceiling, c.keepsOfRaise(need.RequestAfterKill))
		c.lowerStepsTo(c.ceiling, c.seenNeed)
	}
	c.lowerStepsTo(c.ceiling, (*cell).needed)
	for i, cell := range c.cells {
		if cell.request < before[i] {
			cell.requestRule = CutDown
		}
	}
}

func (c *column) exceedsWritten() bool {
	return c.learnedTotal > 0 || c.podAfterEviction() > 0 || c.sum(func(cell *cell) int64 { return cell.base }) > c.sum((*cell).written)
}

// needed is what a step writes or was measured to need.
func (c *cell) needed() int64 { return max(c.firm, min(c.estimate.measured, c.request)) }

// seenNeed also counts a size that was too small for the step.
func (c *column) seenNeed(cell *cell) int64 {
	if c.resource != quantity.Memory {
		return cell.needed()
	}
	return max(cell.needed(), min(c.tooSmall.Steps[cell.name], cell.request))
}

// keepsOfRaise leaves a step that lacked memory what upTo makes of the size that was too small, and any other its need.
func (c *column) keepsOfRaise(upTo func(tooSmall int64) int64) func(*cell) int64 {
	return func(cell *cell) int64 {
		if size := c.tooSmall.Steps[cell.name]; size > 0 {
			return max(cell.needed(), min(upTo(size), cell.request))
		}
		return cell.needed()
	}
}

// largestAlone is the most that one step needs, with the services that can run beside it.
func (c *column) largestAlone() (largest int64) {
	after := make(graph.Graph, len(c.steps))
	for i, step := range c.steps {
		after[i] = step.After
	}
	ancestors := after.Ancestors()
	for i, cell := range c.cells {
		alone := cell.needed()
		for j, other := range c.steps {
			if other.Detached && j != i && !ancestors[j].Has(i) {
				alone += c.cells[j].needed()
			}
		}
		largest = max(largest, alone)
	}
	return largest
}

// isSummed reports whether each step's request counts in full, whenever the step runs.
// Under a ratio it does, because a limit that follows a request keeps that from being scaled.
func (c *column) isSummed() bool {
	followsRequest := func(cell *cell) bool { return cell.limit == 0 }
	return c.reserve == Sum || c.resource == quantity.Storage || c.filled ||
		(c.container.ratio.set || c.pod.ratio.set) && slices.ContainsFunc(c.cells, followsRequest)
}

// together gives what a figure of each step comes to in the pod.
func (c *column) together(figure func(*cell) int64) int64 {
	if c.isSummed() {
		return c.sum(figure)
	}
	return c.peakOf(figure)
}

// lowerStepsTo lowers what the steps are promised until they come to target together, but none below what it keeps.
func (c *column) lowerStepsTo(target int64, keeps func(*cell) int64) {
	if c.isSummed() {
		c.trimTo(target, keeps)
	} else {
		c.lowerPeakTo(target, keeps)
	}
	for _, cell := range c.cells {
		cell.base, cell.unestimated = min(cell.base, cell.request), min(cell.unestimated, cell.request)
	}
}

// lowerPeakTo takes only from steps that exceed target, alone or beside others.
func (c *column) lowerPeakTo(target int64, keeps func(*cell) int64) {
	// Each round lowers one set of parallel steps. Few pipelines have more, and a ceiling holds for the pod anyway.
	const maxRounds = 64
	kept, requests := c.figures(keeps), c.figures((*cell).requested)
	for i := range requests {
		requests[i] = max(min(requests[i], target), kept[i])
	}
	target = max(target, c.peakOf(keeps))
	lowered := make([]bool, len(requests))
	for range maxRounds {
		excess := -target
		fresh, all := make([]int64, len(requests)), make([]int64, len(requests))
		for _, i := range heaviestTogether(c.steps, requests) {
			excess, all[i] = excess+requests[i], requests[i]-kept[i]
			if !lowered[i] {
				fresh[i], lowered[i] = all[i], true
			}
		}
		if excess <= 0 {
			break
		}
		// A service is in many sets, and should not pay for each.
		if cut(requests, fresh, excess, c.unit()) == 0 {
			cut(requests, all, excess, c.unit())
		}
	}
	for i, cell := range c.cells {
		cell.request = requests[i]
	}
}
