package record

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// Use is what a step used, so that a successor can tell the history of the whole stage. A negative figure was not measured.
type Use struct {
	// Elapsed and CPUTime are in milliseconds, for all tries, and CPU is the need in millicores.
	Elapsed       int64 `json:"elapsed"`
	CPUTime       int64 `json:"cpu_time"`
	CPU           int64 `json:"cpu"`
	CPUAtLeast    bool  `json:"cpu_at_least,omitempty"`
	Memory        int64 `json:"memory"`
	MemoryAtLeast bool  `json:"memory_at_least,omitempty"`
	Workspace     int64 `json:"workspace"`
	Kills         int64 `json:"kills"`
}

// Unmeasured has no figure.
func Unmeasured() Use {
	return Use{Elapsed: -1, CPUTime: -1, CPU: -1, Memory: -1, Workspace: -1, Kills: -1}
}

// UseOf records a sample, which may be nil.
func UseOf(sample *usage.Sample) *Use {
	if sample == nil {
		return nil
	}
	use := &Use{
		Elapsed: milliseconds(sample.Elapsed, sample.Earlier.Elapsed), CPUTime: milliseconds(sample.CPU, sample.Earlier.CPU), CPU: -1,
		Memory: sample.Memory, Workspace: sample.Workspace, Kills: sample.Kills,
	}
	if need, atLeast, ok := sample.CPUNeed(); ok {
		use.CPU, use.CPUAtLeast = need, atLeast || sample.TooLow
	}
	use.MemoryAtLeast = sample.Coarse || sample.TooLow
	return use
}

func milliseconds(d, earlier time.Duration) int64 {
	if d < 0 {
		return -1
	}
	return (d + earlier).Milliseconds()
}
