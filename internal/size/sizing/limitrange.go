package sizing

import (
	"cmp"
	"fmt"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

func (c *column) checkSettingsFitRanges() error {
	for _, b := range []bounds{c.container, c.pod} {
		if b.max.set && b.max.value < max(b.min.value, 1) {
			return fmt.Errorf("no pod fits the namespace: LimitRange %q allows at most %s of %s, which is less than %s. Ask the cluster's operator to correct the LimitRange",
				b.max.from, c.format(b.max.value), c.resource, c.neededBy(b.min))
		}
	}
	minimum := c.container.min
	for _, setting := range []struct {
		value int64
		name  string
	}{{c.runnerLimit, c.variable("LIMIT")}, {c.maximum, c.variable("MAX_REQUEST")}} {
		if setting.value > 0 && setting.value < minimum.value {
			return fmt.Errorf("no pod fits the namespace: LimitRange %q demands %s of %s for each container, and the runner allows %s. Ask the runner's operator to raise %s (or the policy's value), or to lower the LimitRange's min",
				minimum.from, c.format(minimum.value), c.resource, c.format(setting.value), setting.name)
		}
	}
	return nil
}

func (c *column) neededBy(minimum bound) string {
	if !minimum.set {
		return "any step needs"
	}
	return fmt.Sprintf("the %s that LimitRange %q demands", c.format(minimum.value), minimum.from)
}

// defaultRequest is for storage alone, the one request that may be left out. A
// default that is merely the API server's copy of the default limit is not
// taken: every container would reserve its whole limit.
func (c *column) defaultRequest() int64 {
	request, limit := c.container.defaultRequest, c.container.defaultLimit
	if c.resource != quantity.Storage || limit.set && request.value >= limit.value {
		return 0
	}
	return request.value
}

// applyDefaultLimit writes the limit that the API server would fill in. It would
// do so even below the request, and then refuse the pod.
func (c *column) applyDefaultLimit() {
	if !c.container.defaultLimit.set {
		return
	}
	for _, cell := range c.cells {
		if cell.limit == 0 {
			cell.raiseLimit(c.container.defaultLimit.value, RangeDefault)
			cell.raiseLimit(cell.request, RaisedToRequest)
		}
	}
}

// fitPodMaximum holds the sum of the limits to the maximum for a pod. Each
// container gets its request and an equal part of what is left.
func (c *column) fitPodMaximum() error {
	maximum := c.pod.max
	if !maximum.set {
		return nil
	}
	if err := c.lowerRequestsTo(maximum); err != nil {
		return err
	}
	starts, rooms, rest := make([]int64, len(c.cells)), make([]int64, len(c.cells)), maximum.value
	for i, cell := range c.cells {
		starts[i] = max(cell.request, lower(cell.limit, c.unit()))
		rooms[i] = cmp.Or(cell.limit, unbounded) - starts[i]
		rest -= starts[i]
	}
	if rest < 0 {
		return c.tooManySteps(maximum.value - rest)
	}
	for i, share := range spread(rest, rooms, c.unit()) {
		cell := c.cells[i]
		cell.capLimit(starts[i]+share, RangePod)
		cell.maxLimit = cell.limit
	}
	return nil
}

// lowerRequestsTo shrinks what the steps ask for above their minRequest.
func (c *column) lowerRequestsTo(maximum bound) error {
	start := func(cell *cell) int64 { return max(cell.minRequest, lower(cell.limit, c.unit())) }
	needed, asked := c.sum(start), c.sum(func(cell *cell) int64 { return max(cell.request, start(cell)) })
	if needed > maximum.value {
		return c.tooManySteps(needed)
	}
	if asked <= maximum.value {
		return nil
	}
	c.warn("the steps ask for %s of %s together, but LimitRange %q allows a pod %s, so their requests and limits were lowered. Ask for less, or split the pipeline.",
		c.format(asked), c.resource, maximum.from, c.format(maximum.value))
	for _, cell := range c.cells {
		extra := mulDiv(max(cell.request-start(cell), 0), maximum.value-needed, asked-needed)
		cell.capRequest(start(cell)+roundDown(extra, c.unit()), RangePod)
	}
	return nil
}

func (c *column) tooManySteps(needed int64) error {
	return fmt.Errorf("no pod fits the namespace: %d steps need at least %s of %s, and LimitRange %q allows a pod %s. Split the pipeline, or ask the runner's operator to lower %s or to raise the LimitRange's max",
		len(c.cells), c.format(needed), c.resource, c.pod.max.from, c.format(c.pod.max.value), c.variable("MIN_REQUEST"))
}

// fitLimitsToPodMinimum makes room for fitPodMinimum. The API server also holds
// the sum of the limits to the minimum, even where only some containers have one.
func (c *column) fitLimitsToPodMinimum() {
	missing := c.pod.min.value - c.limits()
	if c.limits() == 0 || missing <= 0 {
		return
	}
	rooms := make([]int64, len(c.cells))
	for i, cell := range c.cells {
		if cell.limit > 0 {
			rooms[i] = cmp.Or(lower(c.runnerLimit, c.container.max.value), unbounded) - cell.limit
		}
	}
	for i, share := range spread(missing, rooms, c.unit()) {
		c.cells[i].raiseLimit(c.cells[i].limit+share, RangePod)
	}
}

func (c *column) fitPodMinimum() error {
	minimum := c.pod.min
	c.fillTo(minimum.value, RangePod, RangePod)
	if c.requests() >= minimum.value {
		return nil
	}
	return fmt.Errorf("no pod fits the namespace: LimitRange %q demands %s of %s for a pod, and the steps can request only %s. Raise their limits, or ask the runner's operator to raise %s or %s, or to lower the LimitRange's min",
		minimum.from, c.format(minimum.value), c.resource, c.format(c.requests()), c.variable("LIMIT"), c.variable("MAX_REQUEST"))
}

// fitContainerRatio raises a request rather than lower its limit, which could
// kill the step. Only the maximum request forces the limit down.
func (c *column) fitContainerRatio() {
	ratio := c.container.ratio.value
	for _, cell := range c.cells {
		if ratio > 0 && cell.limit > 0 && !ratioHolds(cell.limit, cell.minRequest, ratio) {
			cell.minRequest = lower(minRequestForRatio(cell.limit, ratio, c.unit()), c.maximum)
			if !ratioHolds(cell.limit, cell.request, ratio) {
				cell.raiseRequest(cell.minRequest, RangeRatio)
				c.lowerLimitToRatio(cell, ratio)
			}
			cell.minRequest = min(cell.minRequest, cell.request)
		}
	}
}

func (c *column) lowerLimitToRatio(cell *cell, ratio int64) {
	if !ratioHolds(cell.limit, cell.request, ratio) {
		cell.capLimit(maxLimitForRatio(cell.request, ratio, c.unit()), RangeRatio)
	}
}

// addLimitsForRatio gives the highest limit allowed to containers that have
// none, since the API server refuses a missing limit where there is a ratio.
func (c *column) addLimitsForRatio() error {
	ratio := c.container.ratio
	if c.pod.ratio.set && (!ratio.set || c.pod.ratio.value < ratio.value) {
		ratio = c.pod.ratio
	}
	var limited []string
	for _, cell := range c.cells {
		if ratio.value == 0 || cell.limit > 0 {
			continue
		}
		if cell.request == 0 {
			return fmt.Errorf("step %s does not fit the namespace: the ratio of LimitRange %q demands a request and a limit for %s. Set resources.requests.%[3]s for the step, or ask the runner's operator to set %s",
				text.Quote(cell.name), ratio.from, c.resource, c.variable("MIN_REQUEST"))
		}
		cell.raiseLimit(maxLimitForRatio(cell.request, ratio.value, c.unit()), RangeRatio)
		limited = append(limited, cell.name)
	}
	if len(limited) > 0 {
		c.warn("LimitRange %q demands a %s limit of at most %g times the request, so one was set for %s. If it is too low, set resources.limits.%[2]s.",
			ratio.from, c.resource, float64(ratio.value)/1000, nameSteps(limited))
	}
	return nil
}

func (c *column) fitPodRatio() {
	ratio := c.pod.ratio.value
	if ratio == 0 || ratioHolds(c.limits(), c.requests(), ratio) {
		return
	}
	c.fillTo(c.podFloor(), RangeRatio, RangeRatio)
	if !ratioHolds(c.limits(), c.requests(), ratio) {
		for _, cell := range c.cells {
			c.lowerLimitToRatio(cell, ratio)
		}
	}
}

// podFloor is the least that the LimitRanges let the pod request.
func (c *column) podFloor() int64 {
	if c.pod.ratio.value == 0 {
		return c.pod.min.value
	}
	return max(c.pod.min.value, minRequestForRatio(c.limits(), c.pod.ratio.value, c.unit()))
}

// holdRatioWhileScaling covers the limits that were set after fitContainerRatio.
func (c *column) holdRatioWhileScaling() {
	if ratio := c.container.ratio.value; ratio > 0 {
		for _, cell := range c.cells {
			cell.minRequest = max(cell.minRequest, min(cell.request, minRequestForRatio(cell.limit, ratio, c.unit())))
		}
	}
}
