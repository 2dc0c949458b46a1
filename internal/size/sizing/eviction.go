package sizing

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// TooSmall has the sizes at which a node evicted a stage's earlier pods.
type TooSmall struct {
	// Steps has the memory of the steps that used more than they had reserved, by name.
	Steps map[string]int64
	// Pod has the disk, and the memory where no step is known to have been the cause.
	Pod quantity.Amounts
}

// raiseAfterEviction goes beyond written requests too, but never beyond a limit or the maximum.
func (c *column) raiseAfterEviction() {
	for _, cell := range c.cells {
		if size := c.tooSmall.Steps[cell.name]; size > 0 && c.resource == quantity.Memory {
			cell.raiseRequest(lower(need.RequestAfterKill(size), c.maxRequest(cell)), AfterEviction)
			cell.base, cell.unestimated = max(cell.base, cell.request), max(cell.unestimated, cell.request)
		}
	}
	c.fillTo(c.podAfterEviction(), AfterEviction, AfterEviction)
}

func (c *column) podAfterEviction() int64 {
	return need.RequestAfterKill(c.tooSmall.Pod.Get(c.resource))
}
