package sizing

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// allot gives a copy with the requests that the containers are created with. They add up to the pod's size.
func (c *column) allot(reserve Reserve, peak int64, heaviest []int) *column {
	pod := c.clone()
	keeps := func(cell *cell) int64 { return max(cell.unestimated, cell.minRequest) }
	least := func(cell *cell) int64 { return max(cell.firm, cell.minRequest) }
	switch {
	case reserve == Peak:
		keeps, least = (*cell).minimum, (*cell).minimum
		pod.scaleToPeak(peak)
	case reserve == Auto && !c.filled: // only written requests are summed
		pod.trimTo(max(peak, c.floor()), keeps)
	}
	if c.ceiling > 0 {
		pod.trimTo(max(c.ceiling, c.podFloor()), least)
	}
	if c.learn == Apply && c.resource == quantity.Memory {
		pod = c.favouring(heaviest, pod.requests(), keeps, least)
	}
	for i, cell := range pod.cells {
		if reserve == Peak && cell.request < c.cells[i].request {
			cell.requestRule = ScaledToPeak
		}
	}
	return pod
}

// favouring gives a copy that adds up to total, and takes from the heaviest steps last. The kernel
// picks its victim on a full node by the request that a container had when it was created.
func (c *column) favouring(heaviest []int, total int64, keeps, least func(*cell) int64) *column {
	pod := c.clone()
	isHeaviest := map[*cell]bool{}
	for _, i := range heaviest {
		isHeaviest[pod.cells[i]] = true
	}
	pod.trimTo(total, func(cell *cell) int64 {
		if isHeaviest[cell] {
			return cell.request
		}
		return keeps(cell)
	})
	pod.trimTo(total, func(cell *cell) int64 { return max(keeps(cell), min(cell.estimate.measured, cell.request)) })
	pod.trimTo(total, keeps)
	pod.trimTo(total, least)
	return pod
}

func (c *column) scaleToPeak(peak int64) {
	if c.filled { // a pod that was raised to its floor has nothing to give back
		return
	}
	target := max(peak, c.floor())
	c.scaleTo(target, ScaledToPeak)
	// Steps that stop at their minimum leave the pod above its peak. The others make up for
	// that only where there are estimates, so that a pod of written requests keeps its documented size.
	if c.hasEstimates() {
		c.trimTo(target, (*cell).minimum)
	}
}

// floor is the least that the pod may reserve, whatever its peak.
func (c *column) floor() int64 { return max(c.total, c.podFloor(), c.podAfterEviction()) }

func (c *column) hasEstimates() bool {
	return slices.ContainsFunc(c.cells, func(cell *cell) bool { return cell.base > cell.unestimated })
}

// trimTo lowers the requests until they add up to target, but none below what it keeps.
func (c *column) trimTo(target int64, keeps func(*cell) int64) {
	requests := c.figures((*cell).requested)
	rooms := c.figures(func(cell *cell) int64 { return cell.request - keeps(cell) })
	cut(requests, rooms, c.requests()-target, c.unit())
	for i, cell := range c.cells {
		cell.request = requests[i]
	}
}

func (c *column) clone() *column {
	clone := *c
	clone.cells = nil
	for _, original := range c.cells {
		clone.cells = append(clone.cells, new(*original))
	}
	return &clone
}
