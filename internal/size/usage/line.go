package usage

import (
	"fmt"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

const (
	// A step that stays below both is trivial.
	notableMemory = 32 * quantity.MiB
	notableCPU    = time.Second
	// A smaller workspace hardly matters to a node's disk.
	largeWorkspace = 512 * quantity.MiB
	// A limit is shown where it is at most this many times the need.
	nearLimit = 1.25
)

// Report is what ends a step's log, without a last newline: nothing for a trivial
// step, one line for one that is sized well, and advice after it for any other.
func Report(step Step, sizes sizing.Result) string {
	if advice := Advice(step, sizes); advice != "" {
		return line(step) + "\n" + advice
	}
	if s := step.Sample; s.Memory < notableMemory && s.CPU < notableCPU {
		return ""
	}
	return line(step)
}

func line(step Step) string {
	var parts []string
	for _, r := range []quantity.Resource{quantity.Memory, quantity.CPU} {
		if n, measured := step.need(r); measured && (r == quantity.Memory || step.Sample.Elapsed >= shortestJudged || step.Sample.CPU >= notableCPU) {
			parts = append(parts, n.format(r)+" of "+noun(r)+" ("+bounds(step.Sized, r, n)+")")
		}
	}
	if len(parts) == 0 {
		return ""
	}
	text := "Needed " + strings.Join(parts, " and ") + "."
	if size := step.Sample.Workspace; size >= largeWorkspace {
		text += " The workspace reached " + about(size) + "."
	}
	return text
}

func bounds(step sizing.Sized, r quantity.Resource, n need) string {
	text := "reserved " + r.Format(step.Unscaled.Get(r))
	if limit := step.Limit.Get(r); limit > 0 && !exceeds(limit, n.amount, nearLimit) {
		return text + ", limit " + r.Format(limit)
	}
	return text
}

func noun(r quantity.Resource) string {
	if r == quantity.CPU {
		return "CPU"
	}
	return string(r)
}

// about writes a measured size no more exactly than it is worth.
func about(n int64) string {
	switch {
	case n >= 10*quantity.GiB:
		return fmt.Sprintf("%.1fGiB", float64(n)/float64(quantity.GiB))
	case n >= quantity.MiB:
		return fmt.Sprintf("%.0fMiB", float64(n)/float64(quantity.MiB))
	}
	return fmt.Sprintf("%.0fKiB", float64(n)/float64(quantity.KiB))
}
