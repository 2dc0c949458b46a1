package engine

import "github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"

// maxWaitingMemory is more than a placeholder, or a launcher at its gate, ever holds.
const maxWaitingMemory = 16 * quantity.MiB

// KilledByNode gives the numbers of the steps whose container, or placeholder, was killed for lack of memory.
// It leaves out those whose own limit could be reached by waiting.
func (p *Pod) KilledByNode() (numbers []int) {
	now := p.watcher.view()
	for _, step := range now.Steps {
		end := now.status(step).State.Terminated
		isSwappedOut := now.placeholders.Has(step.Container) && !now.swapped(step)
		if end == nil || end.Reason != "OOMKilled" || end.ExitCode != killedExitCode || isSwappedOut {
			continue
		}
		limits := containerOf(now, step).Resources.Limits
		if limits.Memory().IsZero() || limits.Memory().Value() > maxWaitingMemory {
			numbers = append(numbers, step.Number)
		}
	}
	return numbers
}

// serviceKill gives a kill that a service has suffered from its node, or nil. A step that uses the service may fail before that ends, if it ever does.
func (p *Pod) serviceKill() error {
	now := p.watcher.view()
	for _, step := range now.Steps {
		if !step.Detached || p.meter.kills(now, step) == 0 {
			continue
		}
		if kill := now.LostProcess(step); kill.TakenAway {
			return kill
		}
	}
	return nil
}
