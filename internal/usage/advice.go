package usage

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/sizing"
)

// Advice says why a step should ask for something else, and gives the block to
// paste. It is several lines without a last newline, or "" if all is well.
func Advice(step Step) string {
	findings := judge(step)
	if !slices.ContainsFunc(findings, finding.isFar) {
		return ""
	}
	where := "Give it:"
	if step.Sized.Clone {
		where = "Set, in the pipeline:"
	}
	return "Advice: this step " + reasons(findings) + ". " + where + "\n" + strings.TrimSuffix(block(step.Sized, findings), "\n")
}

func reasons(findings []finding) string {
	var parts []string
	for _, f := range findings {
		if f.isFar() {
			parts = append(parts, f.reason())
		}
	}
	return strings.Join(parts, ". It ")
}

func (f finding) reason() string {
	used, outcome := about(f.used)+" of memory without page cache", "so it may be evicted when the node runs short"
	if f.resource == quantity.CPU {
		used, outcome = quantity.FormatCPU(f.used)+" of CPU on average", "so it will be slow on a busy node"
	}
	if f.verdict == waste {
		used, outcome = strings.Replace(used, "without", "with", 1), "which other builds cannot use"
	}
	return fmt.Sprintf("used %s but reserved %s, %s", used, f.resource.Format(f.reserved), outcome)
}

// block writes the step's whole resources key, so that pasting it over the old
// one loses nothing.
func block(sized sizing.Sized, findings []finding) string {
	requests, limits := proposal(sized, findings)
	limitLines := amountLines(limits)
	for _, name := range sized.ExtendedNames() {
		limitLines = append(limitLines, fmt.Sprintf("%s: %s", name, quantity.FormatExtended(string(name), sized.Extended[name])))
	}
	lines := nest("resources", append(nest("requests", amountLines(requests)), nest("limits", limitLines)...))
	if sized.Clone {
		lines = nest("clone", lines)
	}
	return strings.Join(lines, "\n") + "\n"
}

// proposal never has a request above its limit: a new request raises the limit,
// and an old one is written as it took effect.
func proposal(sized sizing.Sized, findings []finding) (requests, limits quantity.Amounts) {
	requests, limits = sized.OwnRequest, sized.OwnLimit
	for _, r := range quantity.Resources() {
		if limits.Get(r) > 0 {
			requests.Set(r, min(requests.Get(r), limits.Get(r)))
		}
	}
	for _, f := range findings {
		if f.changesRequest() {
			requests.Set(f.resource, f.request)
			if limit := limits.Get(f.resource); limit > 0 {
				limits.Set(f.resource, max(limit, f.request))
			}
		}
	}
	return requests, limits
}

// amountLines gives CPU as plain millicores, the spelling that the Drone server accepts.
func amountLines(amounts quantity.Amounts) (lines []string) {
	for _, r := range quantity.Resources() {
		switch n := amounts.Get(r); {
		case n == 0:
		case r == quantity.CPU:
			lines = append(lines, "cpu: "+strconv.FormatInt(n, 10))
		default:
			lines = append(lines, string(r)+": "+quantity.FormatBytes(roundUp(n, quantity.MiB)))
		}
	}
	return lines
}

func nest(key string, lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	nested := []string{key + ":"}
	for _, line := range lines {
		nested = append(nested, "  "+line)
	}
	return nested
}
