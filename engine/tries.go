package engine

import (
	"fmt"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// tryLog tells a step's log of the tries that its launcher reports.
type tryLog struct {
	step plan.Step
	log  Log
	last script.Try
}

var obstacles = map[script.Decision]string{
	script.NoRetryAfterOOM:      "It is not tried again after a kill for memory, which a further try would meet too.",
	script.NoRetryAfterSignal:   "It is not tried again, as it was told to stop: by the cluster, or by its own \"kill 0\".",
	script.NoRetryWithLeftovers: "It is not tried again, as it has left a process that its user cannot kill.",
}

func (t *tryLog) ended(try script.Try) {
	t.last = try
	which := fmt.Sprintf("try %d of %d", try.Number, t.step.Retries+1)
	outcome := fmt.Sprintf("%s failed with exit code %d.", which, try.ExitCode)
	if try.TimedOut {
		outcome = fmt.Sprintf("%s was stopped at the step's timeout of %s.", which, failure.AsWritten(t.step.Timeout))
	}
	switch passed := try.ExitCode == 0 || try.ExitCode == plan.ExitEarly; {
	case t.step.Retries == 0, passed && try.Number == 1:
	case passed:
		t.log.Note(fmt.Sprintf("this step passed only on %s.", which))
	case try.Decision == script.Retry:
		t.log.Note(fmt.Sprintf("%s Try %d follows.", outcome, try.Number+1))
	case obstacles[try.Decision] != "":
		t.log.Note(outcome + " " + obstacles[try.Decision])
	default:
		t.log.Note(outcome)
	}
}

// isOpen reports whether the launcher has yet to tell of the step's last try.
func (t *tryLog) isOpen() bool { return t.last.Number == 0 || t.last.Decision == script.Retry }

// retries counts the tries after the first.
func (t *tryLog) retries() int {
	if t.isOpen() {
		return min(t.last.Number, t.step.Retries)
	}
	return t.last.Number - 1
}

// killedForMemory speaks for a launcher that the kernel has killed along with the step.
func (t *tryLog) killedForMemory(exitCode int) {
	if t.isOpen() && t.retries() < t.step.Retries {
		t.ended(script.Try{Number: t.retries() + 1, ExitCode: exitCode, Decision: script.NoRetryAfterOOM})
	}
}
