package sizing

import (
	"cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// column is one resource of every container. Each resource is sized on its own.
type column struct {
	resource                             quantity.Resource
	minimum, maximum, total, runnerLimit int64
	steps                                []Step
	reserve                              Reserve
	learn                                Learn
	// learnedTotal is a floor for the pod, like total, and measuredTotal the part of it that no ceiling takes.
	learnedTotal, measuredTotal int64
	// ceiling is 0 if there is none. cutToCeiling raises it to what the pod cannot do without.
	ceiling int64
	// evident is what the steps are known to need if they all peak together.
	evident  int64
	tooSmall TooSmall
	from     origins
	// container and pod are what the LimitRanges demand of each.
	container, pod bounds
	cells          []*cell
	// filled is set once requests were raised to reach a floor for the pod.
	filled   bool
	warnings []string
}

// cell is one resource of one container.
type cell struct {
	name                   string
	ownRequest, ownLimit   int64
	request, limit         int64
	requestRule, limitRule Rule
	estimate               estimate
	// unestimated is the request without the estimate, and firm without a raise after an eviction either.
	unestimated, firm int64
	// base is the request before it was raised to reach a floor for the pod.
	base int64
	// No pass takes the request below minRequest, or the limit above maxLimit.
	minRequest, maxLimit int64
}

func newColumn(in Input, r quantity.Resource) *column {
	c := &column{
		resource: r, minimum: in.Minimum.Get(r), maximum: in.Maximum.Get(r),
		total: in.Total.Get(r), runnerLimit: in.Limit.Get(r), tooSmall: in.TooSmall,
		steps: in.Steps, reserve: in.Reserve, learn: in.Learn, ceiling: max(in.Ceiling.Get(r), 0),
	}
	c.from = c.readOrigins(in)
	if r == quantity.Storage {
		c.learnedTotal = learnedDisk(in)
		c.measuredTotal = min(in.Disk.Measured, c.learnedTotal)
	}
	if len(in.Steps) > 0 {
		c.container, c.pod = readBounds(in.LimitRanges, r)
	}
	for _, step := range in.Steps {
		c.cells = append(c.cells, &cell{name: step.Name, ownRequest: step.Request.Get(r), ownLimit: step.Limit.Get(r), estimate: in.estimateFor(step, r)})
	}
	return c
}

func (c *column) setLimits() {
	for _, cell := range c.cells {
		cell.maxLimit = lower(c.runnerLimit, c.container.max.value)
		cell.capLimit(cell.ownLimit, OwnLimit)
		cell.capLimit(c.runnerLimit, RunnerLimit)
		if cell.limit > 0 {
			cell.capLimit(c.container.max.value, RangeMaximum)
			cell.raiseLimit(c.container.min.value, RangeMinimum)
		}
	}
}

func (c *column) setRequests() {
	for _, cell := range c.cells {
		cell.raiseRequest(cell.ownRequest, OwnRequest)
		if cell.ownRequest > 0 {
			cell.raiseRequest(c.minimum, RaisedToMinimum)
		}
		cell.raiseRequest(c.minimum, Minimum)
		cell.raiseRequest(c.container.min.value, RangeMinimum)
		if cell.request == 0 {
			cell.raiseRequest(c.defaultRequest(), RangeDefault)
		}
		cell.capRequest(c.container.max.value, RangeMaximum)
		cell.capRequest(cell.limit, LoweredToLimit)
		cell.capRequest(c.maximum, LoweredToMaximum)
		cell.minRequest = min(cell.request, max(c.minimum, c.container.min.value))
	}
}

// shareStageTotal treats the stage total as a floor for the pod.
func (c *column) shareStageTotal() {
	for _, cell := range c.cells {
		cell.base = cell.request
	}
	c.fillTo(c.total, ShareOfTotal, RaisedToTotal)
	c.fillTo(c.learnedTotal, DiskFromHistory, DiskFromHistory)
}

// fillTo raises the requests until they add up to floor, as far as limits and
// the maximum allow: first those of steps that ask for nothing, then the others.
func (c *column) fillTo(floor int64, silentRule, askingRule Rule) {
	rest := roundUp(max(floor-c.requests(), 0), c.unit())
	rest = c.give(rest, silentRule, (*cell).isSilent)
	c.give(rest, askingRule, func(cell *cell) bool { return !cell.isSilent() })
}

func (c *column) give(amount int64, rule Rule, takes func(*cell) bool) (left int64) {
	rooms := make([]int64, len(c.cells))
	for i, cell := range c.cells {
		if takes(cell) {
			rooms[i] = cmp.Or(c.maxRequest(cell), unbounded) - cell.request
		}
	}
	for i, share := range spread(amount, rooms, c.unit()) {
		c.cells[i].raiseRequest(c.cells[i].request+share, rule)
		c.filled = c.filled || share > 0
		amount -= share
	}
	return amount
}

// scaleTo lowers the requests in proportion until they add up to target, but
// none below its minRequest.
func (c *column) scaleTo(target int64, rule Rule) {
	sum := c.requests()
	if target >= sum {
		return
	}
	scaled, rooms, rest := make([]int64, len(c.cells)), make([]int64, len(c.cells)), target
	for i, cell := range c.cells {
		scaled[i] = max(cell.minRequest, roundDown(mulDiv(cell.request, target, sum), c.unit()))
		rooms[i] = min(cell.request-scaled[i], c.unit())
		rest -= scaled[i]
	}
	for i, odd := range spread(rest, rooms, c.unit()) {
		if cell := c.cells[i]; scaled[i]+odd < cell.request {
			cell.request, cell.requestRule = scaled[i]+odd, rule
		}
	}
}

func (c *column) maxRequest(cell *cell) int64 { return lower(cell.limit, c.maximum) }

func (c *column) requests() int64 { return c.sum((*cell).requested) }

func (c *column) limits() int64 { return c.sum(func(cell *cell) int64 { return cell.limit }) }

func (c *column) sum(figure func(*cell) int64) (total int64) {
	for _, cell := range c.cells {
		total += figure(cell)
	}
	return total
}

func (c *column) figures(figure func(*cell) int64) []int64 {
	figures := make([]int64, len(c.cells))
	for i, cell := range c.cells {
		figures[i] = figure(cell)
	}
	return figures
}

func (c *column) unit() int64 { return unitOf(c.resource) }

// unitOf gives the grain of a share: a millicore or a MiB.
func unitOf(r quantity.Resource) int64 {
	if r == quantity.CPU {
		return 1
	}
	return quantity.MiB
}

func (c *cell) isSilent() bool { return c.ownRequest == 0 && c.estimate.amount == 0 }

func (c *cell) requested() int64 { return c.request }

func (c *cell) written() int64 { return c.firm }

func (c *cell) minimum() int64 { return c.minRequest }

func (c *cell) raiseRequest(to int64, rule Rule) {
	if to > c.request {
		c.request, c.requestRule = to, rule
	}
}

// capRequest does nothing for a bound that is not set.
func (c *cell) capRequest(bound int64, rule Rule) {
	if bound > 0 && bound < c.request {
		c.request, c.requestRule = bound, rule
	}
}

func (c *cell) raiseLimit(to int64, rule Rule) {
	if to > c.limit {
		c.limit, c.limitRule = to, rule
	}
}

// capLimit also gives a limit to a container that has none.
func (c *cell) capLimit(bound int64, rule Rule) {
	if to := lower(c.limit, bound); to != c.limit {
		c.limit, c.limitRule = to, rule
	}
}
