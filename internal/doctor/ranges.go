package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// checkRanges compares a pod's sizes without and with its namespace's LimitRanges.
func checkRanges(r *report, subject string, configured, fitted sizing.Result) {
	var changes []string
	for _, resource := range quantity.Resources() {
		changes = append(changes, change(resource, "the pod's %s request", configured.Total, fitted.Total)...)
		for i, step := range fitted.Steps {
			changes = append(changes, change(resource, "a step's %s limit", configured.Steps[i].Limit, step.Limit)...)
		}
	}
	if len(changes) == 0 {
		r.add(ok, subject, "no LimitRange changes its size")
		return
	}
	r.add(warning, subject,
		fmt.Sprintf("LimitRange %s changes %s.", strings.Join(fitted.LimitRanges, ", "), strings.Join(slices.Compact(changes), "; ")),
		"Builds run with those figures. To choose them yourself, set DRONE_RESOURCE_* or the policy within the range, or change it.")
}

func change(resource quantity.Resource, what string, before, after quantity.Amounts) []string {
	from, to := before.Get(resource), after.Get(resource)
	if from == to {
		return nil
	}
	was := "none"
	if from > 0 {
		was = resource.Format(from)
	}
	return []string{fmt.Sprintf(what+" from %s to %s", resource, was, resource.Format(to))}
}
