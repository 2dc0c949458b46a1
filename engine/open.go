package engine

import (
	"io"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// Open is how a step has failed that stays open for a shell.
type Open struct {
	Code int
	// Fault says more than the exit code, or is nil.
	Fault *failure.Failure
	// For is how long the step stays open if nobody enters it.
	For time.Duration
}

// onOpen heeds only a step that may stay open, as any step can print the launcher's line.
func (r *stepRun) onOpen(open script.Open) {
	if !r.Step.StaysOpen || r.Opened == nil {
		return
	}
	r.stayedOpen.Store(true)
	// A note waits for the end of the step's last line, which might never come.
	r.output.endLine()
	told := Open{Code: open.ExitCode, For: open.For}
	if r.tries.last.TimedOut {
		told.Fault = failure.StepTimedOut(r.Step)
	}
	r.Opened(told)
}

// ownUse leaves out a kill in an open step. No step stays open after a kill of its own, so that one was the person's.
func (r *stepRun) ownUse(used *usage.Sample) *usage.Sample {
	if used != nil && r.stayedOpen.Load() {
		used.Kills = 0
	}
	return used
}

// lineWriter knows whether the last line that it has passed on is whole.
type lineWriter struct {
	out        io.Writer
	unfinished bool
}

func (w *lineWriter) Write(p []byte) (int, error) {
	if len(p) > 0 {
		w.unfinished = p[len(p)-1] != '\n'
	}
	return w.out.Write(p)
}

func (w *lineWriter) endLine() {
	if w.unfinished {
		_, _ = w.Write([]byte("\n")) // the step's next write meets the same error
	}
}
