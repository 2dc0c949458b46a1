package script

import (
	"strconv"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// A step can write its own figures. One that no node could show counts as not measured.
const (
	longestStep   = 366 * 24 * time.Hour
	mostCores     = 1024
	mostMemory    = 16 * quantity.TiB
	mostWorkspace = quantity.PiB
	mostKills     = 1 << 20
)

// notes are the launcher's readings. A counter has two: before the step, and now.
// The launchers of earlier versions note no held, spare, read, written, most_kib, kills or waited_us.
type notes map[string][]float64

func parseNotes(text string) notes {
	read := notes{}
	for note := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(note, "=")
		if number, err := strconv.ParseFloat(value, 64); err == nil && number >= 0 {
			read[name] = append(read[name], number)
		}
	}
	return read
}

func (n notes) sample() usage.Sample {
	elapsed := n.growth("uptime", time.Second, float64(longestStep))
	// The clock ticks in hundredths of a second.
	allCores := min(float64(elapsed+time.Second)*mostCores, 1<<62)
	sample := usage.Sample{
		Elapsed:    elapsed,
		CPU:        max(n.growth("cpu_us", time.Microsecond, allCores), n.growth("cpu_ns", time.Nanosecond, allCores)),
		Throttled:  max(n.growth("throttled_us", time.Microsecond, allCores), n.growth("throttled_ns", time.Nanosecond, allCores)),
		Waited:     min(n.growth("waited_us", time.Microsecond, allCores), elapsed),
		Memory:     n.memory(),
		PeakMemory: n.size("peak", 1, mostMemory),
		Cache:      n.size("cache", 1, mostMemory),
		Workspace:  max(n.size("workspace_kib", quantity.KiB, mostWorkspace), n.size("most_kib", quantity.KiB, mostWorkspace)),
		Kills:      n.size("kills", 1, mostKills),
	}
	// The kernel counts shared memory as cache, but cannot drop it.
	if shared := n.size("shared", 1, mostMemory); shared > 0 && sample.Cache >= shared {
		sample.Cache -= shared
	}
	return sample
}

// memory is the highest sample, or more where the kernel's peak shows that the samples missed a
// short one. That is the part of the peak which nothing reclaimable can account for: neither
// the most that was sampled of it, nor all that the step read and wrote.
func (n notes) memory() int64 {
	held, peak := n.size("held", 1, mostMemory), n.size("peak", 1, mostMemory)
	if held < 0 || peak < 0 {
		return held
	}
	read, written := n.size("read", 1, quantity.PiB), n.size("written", 1, quantity.PiB)
	if read >= 0 && written >= 0 {
		// The kernel's records of a file's pages take a few percent more.
		cached := (read + written) * 17 / 16
		held = max(held, peak-max(cached, n.size("spare", 1, mostMemory)))
	}
	return min(held, peak)
}

func (n notes) growth(name string, unit time.Duration, most float64) time.Duration {
	if len(n[name]) == 2 {
		if grown := (n[name][1] - n[name][0]) * float64(unit); grown >= 0 && grown <= most {
			return time.Duration(grown).Round(time.Microsecond)
		}
	}
	return -1
}

func (n notes) size(name string, unit, most int64) int64 {
	if len(n[name]) != 1 || n[name][0] > float64(most/unit) {
		return -1
	}
	return int64(n[name][0]) * unit
}
