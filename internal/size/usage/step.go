package usage

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Step is a step that has ended.
type Step struct {
	Name   string
	Sized  sizing.Sized
	Sample Sample
	Passed bool
	// OutOfMemory means that the kernel killed it, or one of its processes.
	OutOfMemory bool
}

// need is how much of a resource a step needed.
type need struct {
	amount int64
	// atLeast marks a lower bound.
	atLeast bool
}

func (s Step) need(r quantity.Resource) (n need, measured bool) {
	// A privileged step's own containers run outside its cgroup.
	partial := !s.Passed || s.OutOfMemory || s.Sized.Privileged || s.Sample.TooLow || s.Sample.Coarse
	if r == quantity.CPU {
		milli, lowerBound, ok := s.Sample.CPUNeed()
		return need{milli, partial || lowerBound}, ok
	}
	return need{min(s.Sample.Memory, mostBelievable), partial}, s.Sample.Memory >= 0
}

// format writes a need no more exactly than it is worth.
func (n need) format(r quantity.Resource) string {
	text := about(n.amount)
	if r == quantity.CPU {
		text = quantity.FormatCPU(n.amount)
	}
	if n.atLeast {
		return "at least " + text
	}
	return text
}
