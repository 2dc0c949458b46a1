package sizing

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// TooSmall has the sizes at which a node evicted a stage's earlier pods, or killed their steps.
type TooSmall struct {
	// Steps has the memory of the steps that used more than they had reserved, by name.
	Steps map[string]int64
	// Pod has the disk, and the memory where no step is known to have been the cause.
	Pod quantity.Amounts
}

func (t TooSmall) lacksMemory() bool { return len(t.Steps) > 0 || t.Pod.Memory > 0 }

// raiseAfterEviction goes beyond written requests too, but never beyond a limit or the maximum.
func (c *column) raiseAfterEviction() {
	for i, cell := range c.cells {
		if size := c.tooSmall.Steps[cell.name]; size > 0 && c.resource == quantity.Memory {
			request := need.RequestAfterKill(size)
			if c.learn == Apply {
				request = need.RequestForRerun(cell.usualSize(c.steps[i].Learned), size)
			}
			cell.raiseRequest(lower(request, c.maxRequest(cell)), AfterEviction)
			cell.base, cell.unestimated = max(cell.base, cell.request), max(cell.unestimated, cell.request)
		}
	}
	c.fillTo(c.podAfterEviction(), AfterEviction, AfterEviction)
}

// usualSize leaves out the heavy runs that a rerun's estimate covers, or they would count twice.
func (c *cell) usualSize(learned Learned) int64 {
	return max(lower(c.request, learned.Usual), c.unestimated)
}

func (c *column) podAfterEviction() int64 {
	return need.RequestAfterKill(c.tooSmall.Pod.Get(c.resource))
}

// IsStillTooSmall reports whether a step has no more memory than was too little in an earlier attempt.
func (r Result) IsStillTooSmall(step string) bool {
	return slices.ContainsFunc(r.Steps, func(s Sized) bool {
		size := r.input.TooSmall.Steps[step]
		return s.Name == step && size > 0 && s.Unscaled.Memory <= size
	})
}
