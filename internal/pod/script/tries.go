package script

import (
	"fmt"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// LongestAftermath bounds what the launcher needs after a try: to stop its processes, to measure, and to pause.
const LongestAftermath = 30 * time.Second

// Try is how one run of a step's commands has ended. Only a step with a timeout or retries tells of them.
type Try struct {
	// Number counts from 1.
	Number, ExitCode int
	TimedOut         bool
	Sequel           Sequel
}

// Sequel is what follows a try.
type Sequel string

// A further try follows, or none is due, or one is due and has an obstacle.
const (
	Retry Sequel = "retry"
	End   Sequel = "end"
	// BarredByMemory follows a kill for memory, and BarredBySignal a stop signal, which may be the step's own.
	BarredByMemory Sequel = "memory"
	BarredBySignal Sequel = "signal"
	// BarredByLeftovers means that a process of the try could not be killed.
	BarredByLeftovers Sequel = "leftovers"
)

const tryWord = "tried "

// tries is what a Scanner keeps of the tries that have ended.
type tries struct {
	onTry      func(Try)
	most, last int
	spent      usage.Spent
	// peak is the kernel's, which is never reset.
	peak int64
}

// OnTry has the scanner call ended after each of the step's tries, of which there are at most so many.
func (s *Scanner) OnTry(most int, ended func(Try)) { s.tries = tries{onTry: ended, most: most} }

// end takes the text after tryWord, and the try's last report. A step can forge both, so each number counts once.
func (t *tries) end(text string, used usage.Sample) {
	var try Try
	if _, err := fmt.Sscan(text, &try.Number, &try.ExitCode, &try.TimedOut, &try.Sequel); err != nil || try.Number <= t.last || try.Number > t.most {
		return
	}
	t.last = try.Number
	if try.Sequel == Retry {
		t.spent.Elapsed += max(used.Elapsed, 0)
		t.spent.CPU += max(used.CPU, 0)
		t.peak = used.PeakMemory
	}
	t.onTry(try)
}

// sample gives the figures of the present try. A peak that an earlier try reached has been
// accounted for, and what this one read and wrote cannot tell how much of it was page cache.
func (t *tries) sample(n notes) usage.Sample {
	if n.size("peak", 1, mostMemory) <= t.peak {
		delete(n, "read")
	}
	sample := n.sample()
	sample.Earlier = t.spent
	return sample
}
