package history

import "github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"

// ceilingDays is how long a ceiling holds. After that the full size is tried again, as larger nodes may have come.
const ceilingDays = 7

// ceiling is what a pod was cut down to before a node took it. A zero figure is none.
type ceiling struct {
	quantity.Amounts
	// found is the day on which it was last lowered.
	found day
}

func (c ceiling) on(today day) quantity.Amounts {
	if today > c.found+ceilingDays {
		return quantity.Amounts{}
	}
	return c.Amounts
}

// lower ignores a figure that is no lower, or the builds that start with a ceiling would keep it alive.
func (c *ceiling) lower(to quantity.Amounts, today day) {
	c.Amounts = c.on(today)
	if lowered := LowerCeiling(c.Amounts, to); lowered != c.Amounts {
		c.Amounts, c.found = lowered, today
	}
}

// LowerCeiling gives the lower of two ceilings for each resource. A zero figure is none.
func LowerCeiling(a, b quantity.Amounts) quantity.Amounts {
	a, b = a.Or(b), b.Or(a)
	return quantity.Amounts{CPU: min(a.CPU, b.CPU), Memory: min(a.Memory, b.Memory), Storage: min(a.Storage, b.Storage)}
}
