package failure

import (
	"fmt"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// OutOfMemory explains a step that failed after the kernel had killed one of its processes.
func (p Pod) OutOfMemory(step plan.Step) *Failure { return p.outOfMemory(step, "was killed:") }

// LostProcess explains a step or service that outlived a kill.
func (p Pod) LostProcess(step plan.Step) *Failure { return p.outOfMemory(step, "lost a process:") }

// leastGuess is the request to try where a node ran out before the step's need was known.
const leastGuess = quantity.GiB

func (p Pod) outOfMemory(step plan.Step, what string) *Failure {
	const memory = quantity.Memory
	fault := &Failure{Reason: OutOfMemory}
	limit := p.limit(step, memory)
	if limit == 0 {
		fault.Cause = fmt.Sprintf("%s %s the node ran out of memory. It has no limit, and %s.", subject(step), what, p.requestOf(step, memory))
		fault.Cure = p.raiseRequest(step, memory, max(2*p.reserved(step, memory), leastGuess))
		return fault
	}
	fault.Cause = fmt.Sprintf("%s %s it ran out of memory at %s.", subject(step), what, p.limitOf(step, memory))
	fault.Cure = "It needs more than that. " + p.raiseLimit(step, memory, 2*limit)
	return fault
}

func subject(step plan.Step) string {
	if step.Detached {
		return "service " + text.Quote(step.Name)
	}
	return "step " + text.Quote(step.Name)
}
