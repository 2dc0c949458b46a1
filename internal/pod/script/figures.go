package script

import (
	"math"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// A step can write its own figures. One that no node could show counts as not measured.
const (
	maxElapsed   = 366 * 24 * time.Hour
	maxCores     = 1024
	maxMemory    = 16 * quantity.TiB
	maxWorkspace = quantity.PiB
	maxKills     = 1 << 20
	maxMounts    = 1 << 10
)

// startPrefix marks a counter's reading from before the step. Its name alone is the present reading.
const startPrefix = "start_"

// sample works out what a step has used. Any figure may be missing, and sizes are in bytes unless they end in _kib.
//
//	uptime                      counter: the node's clock, in seconds
//	cpu_us, cpu_ns              counter: CPU time, under cgroup v2 and v1
//	throttled_us, throttled_ns  counter: time spent waiting at the CPU limit
//	waited_us                   counter: time in which all of the step's threads waited for a CPU
//	peak                        the kernel's highest figure for memory, page cache included
//	held, spare                 the highest samples of memory that the kernel cannot reclaim, and that it can
//	using                       the memory that the kernel cannot reclaim, at present
//	cache, shared               page cache at present, and the shared memory in it
//	files, filesystems          what all files take in the filesystems in memory, and how many of those the step has
//	read, written               bytes from and to storage
//	kills                       processes that were killed for lack of memory
//	workspace_kib, most_kib     the workspace's size at the end, and its highest sample
//	counting                    the workspace was too large for that last count, and the launcher goes on: see workspace.go
func (f fields) sample() usage.Sample {
	elapsed := f.growth("uptime", time.Second, float64(maxElapsed))
	// The clock ticks in hundredths of a second.
	allCores := min(float64(elapsed+time.Second)*maxCores, 1<<62)
	sample := usage.Sample{
		Elapsed:    elapsed,
		CPU:        max(f.growth("cpu_us", time.Microsecond, allCores), f.growth("cpu_ns", time.Nanosecond, allCores)),
		Throttled:  max(f.growth("throttled_us", time.Microsecond, allCores), f.growth("throttled_ns", time.Nanosecond, allCores)),
		Waited:     min(f.growth("waited_us", time.Microsecond, allCores), elapsed),
		Memory:     f.memory(),
		Using:      max(f.size("using", 1, maxMemory), 0),
		PeakMemory: f.size("peak", 1, maxMemory),
		Cache:      f.size("cache", 1, maxMemory),
		Workspace:  max(f.size("workspace_kib", quantity.KiB, maxWorkspace), f.size("most_kib", quantity.KiB, maxWorkspace)),
		Kills:      f.size("kills", 1, maxKills),
		Shared:     max(f.size("shared", 1, maxMemory), 0),
		Counting:   f.isSet("counting"),
	}
	files, mounts := f.size("files", 1, maxMemory), f.size("filesystems", 1, maxMounts)
	if files >= 0 && mounts > 0 {
		sample.Filesystems = usage.Filesystems{Count: int(mounts), Used: files}
	}
	// The kernel counts shared memory as cache, but cannot drop it.
	if sample.Cache >= sample.Shared {
		sample.Cache -= sample.Shared
	}
	return sample
}

// memory is the highest sample, or more where the kernel's peak shows that the samples missed a
// short one. That is the part of the peak which nothing reclaimable can account for: neither
// the most that was sampled of it, nor all that the step read and wrote. A step that runs on after
// a kill has no account of those yet. The samples must do then, or it could pass for a bystander.
func (f fields) memory() int64 {
	held, peak := f.size("held", 1, maxMemory), f.size("peak", 1, maxMemory)
	if held < 0 || peak < 0 {
		return held
	}
	read, written := f.size("read", 1, quantity.PiB), f.size("written", 1, quantity.PiB)
	switch spare := f.size("spare", 1, maxMemory); {
	case read >= 0 && written >= 0:
		// The kernel's records of a file's pages take a few percent more.
		cached := (read + written) * 17 / 16
		held = max(held, peak-max(cached, spare))
	case spare >= 0 && f.size("kills", 1, maxKills) > 0:
		held = max(held, peak-spare)
	}
	return min(held, peak)
}

// growth gives how much a counter has grown, or -1 if that is not known or beyond limit.
func (f fields) growth(name string, unit time.Duration, limit float64) time.Duration {
	start, hasStart := f.number(startPrefix+name, math.MaxUint64)
	now, hasNow := f.number(name, math.MaxUint64)
	grown := (now - start) * float64(unit)
	if !hasStart || !hasNow || grown < 0 || grown > limit {
		return -1
	}
	return time.Duration(grown).Round(time.Microsecond)
}

// size gives a figure in bytes, or -1 if it is not known or beyond limit.
func (f fields) size(name string, unit, limit int64) int64 {
	number, known := f.number(name, float64(limit/unit))
	if !known {
		return -1
	}
	return int64(number) * unit
}
