package sizing

import (
	"fmt"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// stepWarnings tells a step where it got something other than it wrote.
func (c *column) stepWarnings(cell *cell) (warnings []string) {
	if cell.request < cell.ownRequest {
		warnings = append(warnings, fmt.Sprintf("step %s: its %s request of %s was lowered to %s, %s.",
			text.Quote(cell.name), c.resource, c.format(cell.ownRequest), c.format(cell.request), c.whyLowered(cell)))
	}
	if cell.ownLimit > 0 && cell.limit != cell.ownLimit && cell.limitRule.comesFromRange() {
		warnings = append(warnings, fmt.Sprintf("step %s: its %s limit of %s became %s, %s. Write %s in resources.limits.%[2]s, or have the LimitRange changed.",
			text.Quote(cell.name), c.resource, c.format(cell.ownLimit), c.format(cell.limit), cell.limitRule, c.resource.Spell(cell.limit)))
	}
	return warnings
}

func (c *column) whyLowered(cell *cell) string {
	const byOperator = "the %s that %s sets. Ask for less, or ask the runner's operator to raise it"
	switch cell.request {
	case cell.ownLimit:
		return fmt.Sprintf("its own limit. Raise resources.limits.%s, or ask for less", c.resource)
	case c.runnerLimit:
		return fmt.Sprintf(byOperator, "limit", c.from.limit)
	case c.maximum:
		return fmt.Sprintf(byOperator, "maximum", c.from.maximum)
	case c.container.max.value:
		return fmt.Sprintf("the most that LimitRange %q allows a container. Ask for less, or have its max raised", c.container.max.from)
	}
	return "to fit the namespace's LimitRange for pods. Ask for less, or split the pipeline"
}

func (c *column) warn(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

func (c *column) format(n int64) string { return c.resource.Format(n) }

// variable names the runner's setting for this resource.
func (c *column) variable(setting string) string {
	return "DRONE_RESOURCE_" + setting + "_" + strings.ToUpper(strings.ReplaceAll(string(c.resource), "-", "_"))
}

// nameSteps names a few steps and counts the rest.
func nameSteps(names []string) string {
	const maxNamed = 3
	if len(names) == 1 {
		return "step " + text.Quote(names[0])
	}
	said := "steps " + quoteAll(names[:min(len(names), maxNamed)])
	if len(names) > maxNamed {
		said += fmt.Sprintf(" and %d more", len(names)-maxNamed)
	}
	return said
}

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = text.Quote(name)
	}
	return strings.Join(quoted, ", ")
}
