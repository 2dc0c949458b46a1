// Package usage puts what a step used beside what it reserved, and advises on
// what to request. It only turns figures into text; others gather them.
package usage

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
)

// Sample is what one step's container used. A negative figure was not measured.
// For a step that was killed or dismissed, the figures end at its last report.
type Sample struct {
	Elapsed, CPU time.Duration
	// Throttled is how long its limit held the step back, summed over the node's cores.
	Throttled time.Duration
	// Waited is how long the step had work and no core at all, throttling included. Only cgroup v2 shows it.
	Waited time.Duration
	// Memory is the highest use that the kernel could not have reclaimed: what the step needs.
	Memory int64
	// Using is the present use of that kind, or 0 if not measured. Between reports the truth can be any higher, but only 3% lower.
	Using int64
	// PeakMemory is the kernel's peak, which includes page cache. Cache is the page cache at the step's end.
	PeakMemory, Cache int64
	// Shared is the part of the step's present memory that is files or shared, and so can outlive it. It is 0 if not measured.
	Shared int64
	// Filesystems is zero unless the launcher has looked at them for this report.
	Filesystems Filesystems
	// Files and Left are as in need.Use. MemoryFiles sets them.
	Files, Left int64
	// Workspace is the highest size of the workspace that was seen. Counting means that a count goes on after the step's end.
	Workspace int64
	Counting  bool
	// Layers is as in need.Use.
	Layers int64
	// Kills is how many of the container's processes the kernel killed for lack of memory.
	// Where no launcher lived to count them, it is 1, and PeakMemory is not measured.
	Kills int64
	// Coarse figures are of only a part of the step's time. Most are from metrics.k8s.io, which looks about every
	// 15 s. Its Memory is the working set, which misses short peaks and includes page cache that is in active use.
	Coarse bool
	// TooLow marks a privileged container. Containers that it starts can run outside its cgroup, uncounted.
	TooLow bool
	// Earlier is what the tries before the last have spent. The times above are of the last
	// alone, so that a try which hung does not lower the need. The sizes are of all tries.
	Earlier Spent
}

// Filesystems are a step's memory volumes and /dev/shm, with the files of all steps.
type Filesystems struct {
	Count int
	Used  int64
}

// Spent is time on the clock, on a core, and in wait for one.
type Spent struct{ Elapsed, CPU, Throttled, Waited time.Duration }

// Spent adds up all tries. What was not measured counts as nothing.
func (s Sample) Spent() Spent {
	elapsed := max(s.Elapsed, 0)
	// Several cores that are throttled at once count the same time several times.
	throttled := min(max(s.Throttled, 0), elapsed)
	if s.Waited >= 0 {
		throttled = min(throttled, s.Waited)
	}
	return Spent{
		Elapsed: s.Earlier.Elapsed + elapsed, CPU: s.Earlier.CPU + max(s.CPU, 0),
		Throttled: s.Earlier.Throttled + throttled, Waited: s.Earlier.Waited + max(s.Waited, 0),
	}
}

// Unmeasured gives a sample with no figure.
func Unmeasured() Sample {
	return Sample{Elapsed: -1, CPU: -1, Throttled: -1, Waited: -1, Memory: -1, PeakMemory: -1, Cache: -1, Workspace: -1, Kills: -1}
}

// Use sums up the sample.
func (s Sample) Use() need.Use {
	use := need.Use{
		Elapsed: milliseconds(s.Elapsed, s.Earlier.Elapsed), CPUTime: milliseconds(s.CPU, s.Earlier.CPU),
		CPU: s.cpuNeed(), Memory: s.Memory, MemoryAtLeast: s.Coarse || s.TooLow, Workspace: s.Workspace, Kills: s.Kills,
		Files: s.Files, Left: s.Left, Counting: s.Counting, Layers: s.Layers,
		Throttled: s.Spent().Throttled.Milliseconds(), Waited: s.Spent().Waited.Milliseconds(),
	}
	use.CPUAtLeast = use.CPU >= 0 && (s.Waited < 0 || s.TooLow)
	if s.Kills > 0 {
		use.PeakAtKill = max(s.PeakMemory, 0)
	}
	return use
}

func milliseconds(d, earlier time.Duration) int64 {
	if d < 0 {
		return -1
	}
	return (d + earlier).Milliseconds()
}

// cpuNeed gives the millicores that the step would have kept busy had it never waited
// for a core, or -1. That is only a lower bound where its waiting cannot be seen.
func (s Sample) cpuNeed() int64 {
	switch {
	case s.CPU < 0 || s.Elapsed <= 0:
		return -1
	case s.Waited >= 0:
		return s.cpuWithout(s.Waited)
	}
	// Several cores that are throttled at once count the same time several times.
	// The step cannot have wanted more than to run for all of that.
	throttled := max(s.Throttled, 0)
	wanted := millicores(float64(s.CPU)+float64(throttled), float64(s.Elapsed))
	return min(s.cpuWithout(throttled), wanted)
}

func (s Sample) cpuWithout(waited time.Duration) int64 {
	return millicores(float64(s.CPU), max(float64(s.Elapsed-waited), float64(s.Elapsed)*minUnhindered))
}

func millicores(cpu, elapsed float64) int64 { return int64(min(cpu/elapsed*1000, need.MaxCPU)) }

// minUnhindered is the part of a step's time below which the clocks' error is too large to divide by it.
const minUnhindered = 0.02
