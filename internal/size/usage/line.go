package usage

import (
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

const (
	// A step that stays below both is trivial.
	notableMemory  = 32 * quantity.MiB
	notableCPUTime = 1000 // milliseconds
	// Less hardly matters to a node's disk.
	largeOnDisk = 512 * quantity.MiB
)

// Report is what ends a step's log, without a last newline: nothing for a trivial
// step, one line for one that is sized well, and advice after it for any other.
func Report(step Step, sizes sizing.Result) string {
	if advice := Advice(step, sizes); advice != "" {
		return line(step) + "\n" + advice
	}
	if step.Run.Memory < notableMemory && step.Use.CPUTime < notableCPUTime {
		return ""
	}
	return line(step)
}

func line(step Step) string {
	var parts []string
	for _, r := range []quantity.Resource{quantity.Memory, quantity.CPU} {
		needed := step.describe(r)
		if needed != "" && (r == quantity.Memory || !step.isBrief() || step.Use.CPUTime >= notableCPUTime) {
			parts = append(parts, needed+" of "+r.Noun()+" ("+bounds(step, r)+")")
		}
	}
	if len(parts) == 0 {
		return ""
	}
	said := "Needed " + strings.Join(parts, " and ") + "."
	if files := step.Run.Files; files > 0 {
		said += " " + quantity.Memory.About(files) + " of that memory is files that earlier steps left in memory volumes or /dev/shm."
	}
	if size := step.Use.Workspace; size >= largeOnDisk {
		said += " The workspace reached " + quantity.Storage.About(size) + "."
	}
	if size := step.Use.Layers; size >= largeOnDisk {
		said += " Docker's layers took " + quantity.Storage.About(size) + " of the node's disk."
	}
	return said
}

// bounds shows the limit only where the step came near it.
func bounds(step Step, r quantity.Resource) string {
	said, limit := "reserved "+r.Format(step.Run.Reserved.Get(r)), step.Run.Limit.Get(r)
	own := step.Run.Reading(r).Amount
	if r == quantity.Memory {
		own -= step.Run.Files
	}
	if need.IsNearLimit(own, limit) {
		return said + ", limit " + r.Format(limit)
	}
	return said
}
