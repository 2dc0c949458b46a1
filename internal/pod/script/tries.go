package script

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// MaxTryOverhead bounds what the launcher needs after a try: to stop its processes, to measure, and to pause.
const MaxTryOverhead = 30 * time.Second

// Try is how one run of a step's commands has ended. Only a step with a timeout or retries tells of them.
type Try struct {
	// Number counts from 1.
	Number, ExitCode int
	TimedOut         bool
	Decision         Decision
}

// Decision is whether another try follows, and if not, why. Where none is due, it has none of the values below.
type Decision string

const (
	// Retry means that another try follows.
	Retry Decision = "retry"
	// NoRetryAfterOOM follows a kill for memory.
	NoRetryAfterOOM Decision = "memory"
	// NoRetryAfterSignal follows a stop signal, which may be the step's own.
	NoRetryAfterSignal Decision = "signal"
	// NoRetryWithLeftovers means that a process of the try could not be killed.
	NoRetryWithLeftovers Decision = "leftovers"
)

// tries is what is kept of the tries that have ended.
type tries struct {
	max, last int
	spent     usage.Spent
	// peak is the kernel's, which is never reset.
	peak int64
}

// add takes a try's line and its last report. A step can forge both, so each number counts once.
func (t *tries) add(f fields, used usage.Sample) (try Try, isNew bool) {
	number, _ := f.integer("number")
	code, hasCode := f.integer("code")
	if !hasCode || number <= t.last || number > t.max {
		return Try{}, false
	}
	try = Try{Number: number, ExitCode: code, TimedOut: f.isSet("timed_out"), Decision: Decision(f["decision"])}
	t.last = number
	if try.Decision == Retry {
		used.Earlier = t.spent
		t.spent, t.peak = used.Spent(), used.PeakMemory
	}
	return try, true
}

// sample gives the figures of the present try. A peak that an earlier try reached has been
// accounted for, and what this one read and wrote cannot tell how much of it was page cache.
func (t *tries) sample(f fields) usage.Sample {
	if f.size("peak", 1, maxMemory) <= t.peak {
		delete(f, "read")
		delete(f, "spare")
	}
	sample := f.sample()
	sample.Earlier = t.spent
	return sample
}
