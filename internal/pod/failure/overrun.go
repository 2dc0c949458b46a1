package failure

import (
	"fmt"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

var allocatableInWords = regexp.MustCompile(`memory, requested: \d+, (?:used: \d+, )?capacity: (\d+)`)

// NodeMemory gives the memory that the node has for pods, or 0. The kubelet names it when it cannot grant a growth.
func (p Pod) NodeMemory() int64 {
	match := allocatableInWords.FindStringSubmatch(p.condition(corev1.PodResizePending).Message)
	if match == nil {
		return 0
	}
	bytes, err := strconv.ParseInt(match[1], 10, 64)
	if err != nil {
		return 0
	}
	return bytes
}

// Overran is the loss of a pod that is given up before its node evicts another. It is nil unless a running step is beyond its request.
func (p Pod) Overran() *Failure {
	const memory = quantity.Memory
	used := func(step plan.Step) int64 {
		if p.Meter.HasEnded(step) {
			return 0
		}
		return p.factsOf(step, false).Run().Memory
	}
	step := p.stepWithMost(func(s plan.Step) int64 { return used(s) - p.reserved(s, memory) })
	if used(step) <= p.reserved(step, memory) {
		return nil
	}
	loss := PodLost(OutOfMemory, fmt.Sprintf("the node ran short of memory, so the pod was given up to spare other builds. At the time %s used %s, with %s.",
		subject(step), memory.About(used(step)), p.requestOf(step, memory)))
	loss.Outgrown = p.Sizes.IsStillTooSmall(step.Name)
	return loss
}
