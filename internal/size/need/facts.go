package need

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Use is what was measured of a step. A negative figure was not measured.
// A stage's record stores it, so its keys cannot change.
type Use struct {
	// Elapsed and CPUTime are in milliseconds, for all tries. CPU is what the last try needed, in millicores.
	Elapsed       int64 `json:"elapsed"`
	CPUTime       int64 `json:"cpu_time"`
	CPU           int64 `json:"cpu"`
	CPUAtLeast    bool  `json:"cpu_at_least,omitempty"`
	Memory        int64 `json:"memory"`
	MemoryAtLeast bool  `json:"memory_at_least,omitempty"`
	Workspace     int64 `json:"workspace"`
	Kills         int64 `json:"kills"`
	// PeakAtKill is the kernel's peak, page cache included, if the launcher outlived a kill and read it. Otherwise it is 0.
	PeakAtKill int64 `json:"peak_at_kill,omitempty"`
	// Files is what earlier steps had left in memory volumes and /dev/shm, unless a step beside this one counts it.
	// Memory does not include it. Left is all that the pod had there from ended steps after this one's end.
	Files int64 `json:"files,omitempty"`
	Left  int64 `json:"left,omitempty"`
	// Counting means that the launcher went on counting the workspace after the step's end.
	Counting bool `json:"counting,omitempty"`
	// Throttled is for how many of the Elapsed milliseconds, at most, the step's CPU limit held it back. Waited is for
	// how many it had work and no core, whether for its limit or for its neighbours. Only cgroup v2 shows that. 0 is none that was seen.
	Throttled int64 `json:"throttled,omitempty"`
	Waited    int64 `json:"waited,omitempty"`
	// Layers is the most disk that the step's Docker daemon was seen to take on the node, or 0.
	Layers int64 `json:"layers,omitempty"`
}

// Unmeasured has no figure.
func Unmeasured() Use {
	return Use{Elapsed: -1, CPUTime: -1, CPU: -1, Memory: -1, Workspace: -1, Kills: -1}
}

// MeanCPU gives the millicores that the step kept busy on average, or -1.
func (u Use) MeanCPU() int64 {
	if u.CPUTime < 0 || u.Elapsed <= 0 {
		return -1
	}
	return u.CPUTime * 1000 / u.Elapsed
}

// Facts are all that is known of a step that has ended.
type Facts struct {
	Use             Use
	Elapsed         time.Duration
	Reserved, Limit quantity.Amounts
	// Privileged means that the step can start containers, which run outside its cgroup.
	Privileged bool
	// Completed means that the step passed, and for a service that its stage ran in full.
	Completed bool
	// OOMKilled means that Kubernetes says so. A launcher counts the kills that it outlives in Use.
	OOMKilled bool
	// Evicted means that the node evicted the pod for memory while the step ran.
	// EvictedAt is what the kubelet says that the step used then, or 0.
	Evicted   bool
	EvictedAt int64
}

// Run decides the run's quality. Nothing else does.
func (f Facts) Run() Run {
	run := Run{
		Elapsed: f.Elapsed, Reserved: f.Reserved, Limit: f.Limit,
		CPU: f.Use.CPU, CPUAtLeast: f.Use.CPUAtLeast, Memory: f.Use.Memory,
	}
	if f.EvictedAt > 0 {
		run.Memory = max(run.Memory, f.EvictedAt)
	}
	own := max(run.Memory, 0)
	if run.Memory >= 0 { // or the files would pass for all that the step needs
		run.Files = f.Use.Files
		run.Memory += run.Files
	}
	switch {
	case f.wasKilled():
		run.Quality, run.TooSmall = f.blameKill(own, run.Files)
	case f.Evicted && run.Memory > f.Reserved.Memory:
		run.Quality, run.TooSmall = KilledByNode, run.Memory
	case f.Evicted:
		run.Quality = Bystander
	case !f.Completed:
		run.Quality = CutShort
	case f.isPartial():
		run.Quality = Partial
	}
	return run
}

func (f Facts) wasKilled() bool { return f.OOMKilled || f.Use.Kills > 0 }

func (f Facts) isPartial() bool { return f.Use.MemoryAtLeast || f.Privileged }

const (
	// minVictim is the least that a step is taken to have held when a full node killed it. The kernel
	// picks a large process, so a lower figure means that the step grew after it was last seen.
	minVictim = 160 * quantity.MiB
	// unseenGrowth is what any step can take between two of the launcher's samples.
	unseenGrowth = 512 * quantity.MiB
	// peakError covers what the kernel charges in batches.
	peakError = 32 * quantity.MiB
)

// blameKill tells a kill at the limit from one by the node, which Kubernetes reports alike.
// The limit is to blame if the step can have reached it. The files take up a part of the request, but none of the limit.
func (f Facts) blameKill(seen, files int64) (_ Quality, tooSmall int64) {
	reserved, limit, peak := f.Reserved.Memory-files, f.Limit.Memory, f.Use.PeakAtKill
	isReliable := !f.isPartial() && seen >= minVictim
	held := max(seen, reserved)
	var reach int64
	switch {
	case peak > 0:
		// The peak includes page cache, so it only bounds what the step held.
		reach, held = peak+peakError, max(held, min(peak, minVictim))
		isReliable = isReliable || peak <= reserved
	case isReliable:
		reach = seen + max(seen/2, unseenGrowth)
	default:
		reach, held = held+max(held, unseenGrowth), max(held, minVictim)
	}
	switch {
	case limit > 0 && limit <= reach:
		return KilledAtLimit, limit + files
	case isReliable && seen <= reserved:
		return Bystander, 0
	case limit > 0 && !isReliable && peak == 0:
		return KilledUnexplained, held + files
	}
	return KilledByNode, held + files
}

// IsCauseGuessed reports whether the step was killed, and the figures make its limit or its node only the likelier cause.
func (f Facts) IsCauseGuessed() bool {
	run, limit := f.Run(), f.Limit.Memory
	switch {
	case !f.wasKilled() || limit == 0 || run.Quality == KilledUnexplained:
		return false
	case run.Quality == KilledAtLimit: // a peak proves nothing here, as page cache can fill any limit
		return limit >= unseenGrowth && !IsNearLimit(run.Memory-run.Files, limit)
	default:
		return f.Use.PeakAtKill == 0
	}
}

// IsNearLimit reports whether an amount is within a fifth of a limit that is set.
func IsNearLimit(amount, limit int64) bool { return limit > 0 && amount >= limit-limit/5 }
