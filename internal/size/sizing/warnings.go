package sizing

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// warning has two wordings, as the JSON form keeps its values, which speak to an operator.
type warning struct {
	// text is for a developer. It is empty where there is nothing to do.
	text, inJSON string
}

type warnings []warning

func (all warnings) texts() (texts []string) {
	for _, w := range all {
		if w.text != "" {
			texts = append(texts, w.text)
		}
	}
	return texts
}

// stepWarnings tells a step where it got something other than it wrote.
func (c *column) stepWarnings(cell *cell) (all warnings) {
	if cell.request < cell.ownRequest {
		lowered := fmt.Sprintf("step %s: its %s request of %s was lowered to %s, ", text.Quote(cell.name), c.resource, c.format(cell.ownRequest), c.format(cell.request))
		why := c.whyLowered(cell)
		all = append(all, warning{lowered + cmp.Or(why.text, why.inJSON) + ".", lowered + why.inJSON + "."})
	}
	if cell.ownLimit > 0 && cell.limit != cell.ownLimit && cell.limitRule.comesFromRange() {
		said := fmt.Sprintf("step %s: its %s limit of %s became %s, %s. Write %s in resources.limits.%[2]s, or have the LimitRange changed.",
			text.Quote(cell.name), c.resource, c.format(cell.ownLimit), c.format(cell.limit), cell.limitRule, c.resource.Spell(cell.limit))
		all = append(all, warning{said, said})
	}
	return all
}

func (c *column) whyLowered(cell *cell) warning {
	const byOperator = "the %s that %s sets. Ask for less, or ask the runner's operator to raise it"
	switch cell.request {
	case cell.ownLimit:
		return warning{inJSON: fmt.Sprintf("its own limit. Raise resources.limits.%s, or ask for less", c.resource)}
	case c.runnerLimit:
		return warning{fmt.Sprintf(byOperator, "limit", c.from.limit), fmt.Sprintf("the runner's limit. Ask for less, or have %s (or the policy's limit) raised", c.variable("LIMIT"))}
	case c.maximum:
		return warning{fmt.Sprintf(byOperator, "maximum", c.from.maximum), fmt.Sprintf("the runner's maximum. Ask for less, or have %s (or the policy's max_request) raised", c.variable("MAX_REQUEST"))}
	case c.container.max.value:
		return warning{inJSON: fmt.Sprintf("the most that LimitRange %q allows a container. Ask for less, or have its max raised", c.container.max.from)}
	}
	return warning{inJSON: "to fit the namespace's LimitRange for pods. Ask for less, or split the pipeline"}
}

// warnOfSmallShares is for those who set a stage total and count on each step
// getting an equal part of it. No log shows it: the pod has the total all the
// same, and any request that a developer writes would draw it.
func (c *column) warnOfSmallShares() {
	if len(c.cells) == 0 {
		return
	}
	equal := roundDown(c.configuredTotal/int64(len(c.cells)), c.unit())
	var short []string
	least := equal
	for _, cell := range c.cells {
		if cell.isSilent() && cell.request < equal && cell.request < lower(c.mostRequest(cell), equal) {
			short, least = append(short, cell.name), min(least, cell.request)
		}
	}
	if len(short) > 0 {
		c.warnings = append(c.warnings, warning{inJSON: fmt.Sprintf(
			"the other steps' requests leave as little as %s of %s for %s; an equal share of the stage total would be %s. Set resources.requests.%[2]s there, or raise %[5]s.",
			c.format(least), c.resource, nameSteps(short), c.format(equal), c.variable("MIN_REQUEST"))})
	}
}

func (c *column) warn(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	c.warnings = append(c.warnings, warning{text, text})
}

func (c *column) format(n int64) string { return c.resource.Format(n) }

// variable names the runner's setting for this resource.
func (c *column) variable(setting string) string {
	return "DRONE_RESOURCE_" + setting + "_" + strings.ToUpper(strings.ReplaceAll(string(c.resource), "-", "_"))
}

// nameSteps names a few steps and counts the rest.
func nameSteps(names []string) string {
	const most = 3
	if len(names) == 1 {
		return "step " + text.Quote(names[0])
	}
	said := "steps " + quoteAll(names[:min(len(names), most)])
	if len(names) > most {
		said += fmt.Sprintf(" and %d more", len(names)-most)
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
