// Package need is the one rule for a size: runs give a need, and a need gives a size.
// A step's log, the report, the history, a failure's cure and a rerun all ask it.
// It touches nothing outside its arguments.
//
// A step needs the most that it used in its last 100 runs. Memory and disk get a margin
// of 8%, plus 50% divided by the number of those runs. A step that was killed for lack
// of either gets 1.5 times the size that was too small, and twice a limit that it reached.
// CPU gets no margin, and that of a run under 10 s is spread over 10 s.
//
// A step that can run again does without the memory of its rare heavy runs, which Recent finds.
package need

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Quality says what a run shows of its step's need.
type Quality uint8

// Every quality but Exact makes the run's figures lower bounds.
const (
	// Exact is a run that did all its work, and was measured in full.
	Exact Quality = iota
	// Partial did all its work, but was measured from outside or ran containers of its own.
	Partial
	// CutShort failed or was stopped, or is a service whose stage did.
	CutShort
	// Bystander was within its request when its node ran out of memory. Another was at fault.
	Bystander
	// KilledAtLimit ran out of memory at its own limit.
	KilledAtLimit
	// KilledByNode was beyond its request when its node ran out.
	KilledByNode
	// KilledUnexplained ran out of memory, and too little was measured to tell its limit from its node.
	KilledUnexplained
)

// IsComplete reports whether the step did all its work.
func (q Quality) IsComplete() bool { return q == Exact || q == Partial }

// IsKilled reports whether the step, or one of its processes, was killed or evicted for lack of memory.
func (q Quality) IsKilled() bool { return q >= Bystander }

// Run is one run of a step, a service or the clone step.
type Run struct {
	Quality Quality
	// CPUAtLeast makes CPU a lower bound even in an exact run: cgroup v1 does not show the wait for a core.
	CPUAtLeast bool
	Elapsed    time.Duration
	// Reserved is what the pod held for the step.
	Reserved, Limit quantity.Amounts
	// CPU is in millicores. A negative figure was not measured.
	CPU, Memory int64
	// Files is the part of Memory, and of TooSmall, that earlier steps had left. The step's limit does not count it.
	Files int64
	// TooSmall is the memory that the step is known to need more than, or 0.
	TooSmall int64
}

// Reading is what one run shows of one resource.
type Reading struct {
	Quality Quality
	// Amount is negative if it was not measured.
	Amount int64
	// TooSmall is the size that the need is known to exceed, or 0.
	TooSmall int64
}

// IsLowerBound reports whether the need may be any higher than Amount.
func (r Reading) IsLowerBound() bool { return r.Quality != Exact }

// Reading gives the run's CPU or its memory.
func (r *Run) Reading(resource quantity.Resource) Reading {
	if resource != quantity.CPU {
		return Reading{Quality: r.Quality, Amount: r.withinLimit(r.Memory), TooSmall: r.withinLimit(r.TooSmall)}
	}
	switch {
	case !r.Quality.IsComplete():
		return Reading{Quality: CutShort, Amount: r.CPU}
	case r.CPUAtLeast:
		return Reading{Quality: Partial, Amount: r.CPU}
	}
	return Reading{Quality: r.Quality, Amount: r.CPU}
}

// shortRun is the time below which a step gains too little from a whole core to hold one.
const shortRun = 10 * time.Second

// Demand is Reading, with the CPU of a short run spread over shortRun. It is what a Window takes.
func (r *Run) Demand(resource quantity.Resource) Reading {
	reading := r.Reading(resource)
	if resource == quantity.CPU && reading.Amount >= 0 {
		spread := min(reading.Amount, MaxCPU) * min(max(r.Elapsed, 0), shortRun).Milliseconds() / shortRun.Milliseconds()
		reading.Amount = quantity.CPU.RoundUp(max(spread, 1))
	}
	return reading
}

// Need gives what this run alone shows.
func (r *Run) Need(resource quantity.Resource) Need {
	n := r.Demand(resource).Need(resource)
	if resource == quantity.CPU {
		n.Peak = max(r.CPU, 0)
	}
	return n
}

// withinLimit lowers memory to the most that the step's limit allows, if it has one.
func (r *Run) withinLimit(memory int64) int64 {
	if r.Limit.Memory > 0 {
		return min(memory, r.Limit.Memory+r.Files)
	}
	return memory
}
