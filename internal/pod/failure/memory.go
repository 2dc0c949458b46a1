package failure

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// Meter tells what a pod's steps have used so far.
type Meter interface {
	Use(plan.Step) need.Use
	HasEnded(plan.Step) bool
}

func (p Pod) use(step plan.Step) need.Use {
	if p.Meter == nil {
		return need.Unmeasured()
	}
	return p.Meter.Use(step)
}

// factsOf describes a step that has run short of memory, as the history will.
func (p Pod) factsOf(step plan.Step, oomKilled bool) need.Facts {
	const memory = quantity.Memory
	sized, _ := p.sized(step)
	short := p.Shortage()
	return need.Facts{
		Use: p.use(step), Privileged: sized.Privileged, OOMKilled: oomKilled,
		Reserved: quantity.Amounts{Memory: p.reserved(step, memory)}, Limit: quantity.Amounts{Memory: p.limit(step, memory)},
		Evicted: short.Resource == memory, EvictedAt: short.Using[step.Container],
	}
}

// IsOOMKill reports whether the end of a step's container, which may be nil, shows that it lost a process for lack of memory.
// Under cgroup v1 every container of a node that runs out ends as OOMKilled, whoever the victim was. So where the step's
// own limit is not in question, the launcher's count of kills outweighs that word, and without one an exit code of 0 does.
func (p Pod) IsOOMKill(step plan.Step, end *corev1.ContainerStateTerminated) bool {
	if end == nil || end.Reason != "OOMKilled" {
		return false
	}
	facts := p.factsOf(step, true)
	quality, kills := facts.Run().Quality, facts.Use.Kills
	isSpared := kills == 0 && end.ExitCode != killedExitCode || kills < 0 && end.ExitCode == 0
	return !isSpared || quality == need.KilledAtLimit || quality == need.KilledUnexplained && kills < 0
}

// OutOfMemory explains a step that failed after the kernel had killed one of its processes.
func (p Pod) OutOfMemory(step plan.Step) *Failure { return p.outOfMemory(step, "was killed:", false) }

// LostProcess explains a step or service that outlived a kill.
func (p Pod) LostProcess(step plan.Step) *Failure {
	fault := p.outOfMemory(step, "lost a process:", false)
	if p.Shortage().Resource == quantity.Memory {
		fault.Cure = "" // the eviction's is in the same log
	}
	return fault
}

// KilledWaiting is the loss of a pod in which a step cannot run any more.
func KilledWaiting(step string) *Failure {
	return PodLost(OutOfMemory, fmt.Sprintf("the node ran out of memory, and killed the container in which step %q waited for its turn.", step))
}

func (p Pod) hasOutgrown(step plan.Step, run need.Run) bool {
	return run.TooSmall > 0 && p.Sizes.IsStillTooSmall(step.Name)
}

// outOfMemory takes isGuess where nothing but the exit code speaks of memory.
func (p Pod) outOfMemory(step plan.Step, what string, isGuess bool) *Failure {
	facts := p.factsOf(step, true)
	run := facts.Run()
	cause := hedged(isGuess || facts.IsCauseGuessed(), p.killCause(step, run))
	return &Failure{
		Reason: OutOfMemory, Cause: subject(step) + " " + what + " " + cause, Cure: p.memoryCure(step, facts),
		// An unexplained kill gets the benefit of the doubt. Each rerun brings the request nearer to the limit, which explains the next.
		TakenAway: run.Quality != need.KilledAtLimit, Outgrown: p.hasOutgrown(step, run),
	}
}

func hedged(isGuess bool, cause string) string {
	if isGuess {
		return "most likely " + cause
	}
	return cause
}

func (p Pod) killCause(step plan.Step, run need.Run) string {
	const memory, byNode = quantity.Memory, "the node ran out of memory. "
	seen, request := memory.About(run.Memory), p.requestOf(step, memory)
	switch {
	case run.Quality == need.KilledAtLimit:
		return fmt.Sprintf("it ran out of memory at %s.", p.limitOf(step, memory))
	case run.Quality == need.KilledUnexplained:
		return fmt.Sprintf("it ran out of memory, either on a full node or at %s. Too little of its use was measured to tell which. It has %s.", p.limitOf(step, memory), request)
	case run.Quality == need.Bystander:
		return byNode + fmt.Sprintf("It was last seen at %s, with %s, so another step or pod most likely took too much.", seen, request)
	case run.Limit.Memory > 0:
		return byNode + fmt.Sprintf("It was last seen at %s, well below its limit of %s, and has %s.", memory.About(run.Memory-run.Files), memory.Format(run.Limit.Memory), request)
	case run.Memory >= run.TooSmall:
		return byNode + fmt.Sprintf("It has no limit, and %s. It was last seen at %s.", request, seen)
	}
	return byNode + fmt.Sprintf("It has no limit, and %s.", request)
}

func (p Pod) memoryCure(step plan.Step, facts need.Facts) string {
	const memory = quantity.Memory
	run := facts.Run()
	switch run.Quality {
	case need.KilledAtLimit:
		verdict := "It needs more than that. "
		if facts.IsCauseGuessed() {
			verdict = "A full node would look the same. "
		}
		return verdict + p.raiseLimit(step, memory, need.LimitAfterKill(run.Limit.Memory))
	case need.KilledByNode:
		return p.raiseRequest(step, memory, run.Need(memory).Request)
	case need.KilledUnexplained:
		return "If it can need as much as its limit, raise that. If not, it needs a larger request. " + p.raiseRequest(step, memory, run.Need(memory).Request)
	default:
		return restartCure
	}
}

func subject(step plan.Step) string {
	if step.Detached {
		return "service " + text.Quote(step.Name)
	}
	return "step " + text.Quote(step.Name)
}
