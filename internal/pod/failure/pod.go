package failure

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Pod is what is known of a stage's pod.
type Pod struct {
	*corev1.Pod
	// Gone means that the API server no longer has it, and Pod is its last state.
	Gone  bool
	Steps []plan.Step
	// Sizes has an entry for each of Steps, or none where a stage that was taken over no longer compiles.
	Sizes sizing.Result
	// NoEvents means that the runner may not read the pod's events.
	NoEvents bool
	// Autoscaler is an autoscaler's last event about the pod, if there is one.
	Autoscaler string
	// HasMatched means that a pod of the same Placement has had a node lately.
	HasMatched bool
	// Meter is nil where no step was measured.
	Meter Meter
}

const restartCure = "Restart the build."

// Classify says why no step can go on in the pod, or returns nil. One fault
// leaves several marks (a drained pod is also deleted), so the first rule that
// knows the pod wins.
func (p Pod) Classify() *Failure {
	ranked := []func() *Failure{p.confinementDropped, p.rejected, p.evicted, p.pastDeadline, p.disrupted, p.deleted, p.nodeRestarted, p.unmappableVolume, p.initFailed, p.failed}
	for _, rule := range ranked {
		if failure := rule(); failure != nil {
			failure.TakenAway = p.wasTakenAway(failure.Reason)
			return failure
		}
	}
	return nil
}

func (p Pod) rejected() *Failure {
	refused := strings.HasPrefix(p.Status.Message, "Pod was rejected") || strings.HasPrefix(p.Status.Reason, "OutOf")
	if p.Status.Phase != corev1.PodFailed || !refused {
		return nil
	}
	fault := New(Rejected,
		sentence("node %s refused the pod (%s): %s", p.Spec.NodeName, p.Status.Reason, strings.TrimPrefix(p.Status.Message, "Pod was rejected: ")),
		"Restart the build, or let it run on another node.")
	switch reason := p.Status.Reason; {
	case reason == attachLimitReason:
		fault.Cure = "The node can attach no more volumes. Mount fewer claims, or let the pod run on another node."
	case strings.HasPrefix(reason, "OutOf") && reason != "OutOfpods", slices.Contains(managerReasons, reason):
		fault.Scarce, fault.ExceedsNode = scarceOf(strings.TrimPrefix(reason, "OutOf")), exceedsCapacity(p.Status.Message)
		fault.Cure = fmt.Sprintf("The pod asks for %s. Lower the steps' resources.requests, or let it run on another node.", p.total())
	}
	return fault
}

var nodeFigures = regexp.MustCompile(`requested: (\d+), used: \d+, capacity: (\d+)`)

func exceedsCapacity(kubeletWords string) bool {
	match := nodeFigures.FindStringSubmatch(kubeletWords)
	if match == nil {
		return false
	}
	requested, _ := strconv.ParseInt(match[1], 10, 64) // the kubelet has printed both from that type
	capacity, _ := strconv.ParseInt(match[2], 10, 64)
	return requested > capacity
}

const attachLimitReason = "VolumeAttachmentLimitExceeded"

// managerReasons are those of a kubelet that cannot set CPUs, memory or devices aside for the pod.
var managerReasons = []string{"UnexpectedAdmissionError", "TopologyAffinityError", "SMTAlignmentError"}

func (p Pod) pastDeadline() *Failure {
	if p.Status.Reason != "DeadlineExceeded" {
		return nil
	}
	return New(Timeout, "the pod reached its deadline, and Kubernetes stopped it.", timeoutCure)
}

func (p Pod) disruption() corev1.PodCondition {
	if mark := p.condition(corev1.DisruptionTarget); mark.Status == corev1.ConditionTrue {
		return mark
	}
	return corev1.PodCondition{}
}

func (p Pod) condition(kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range p.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func (p Pod) disrupted() *Failure {
	node := p.Spec.NodeName
	switch mark := p.disruption(); mark.Reason {
	case "":
		return nil
	case corev1.PodReasonPreemptionByScheduler:
		return New(Preempted, "the pod was preempted to make room for one of higher priority.",
			"Restart the build. If this happens often, ask an operator for a higher priority class for builds.")
	case "EvictionByEvictionAPI":
		return New(Drained, fmt.Sprintf("the pod was evicted because node %s was drained.", node), restartCure)
	case "DeletionByTaintManager", "DeletionByPodGC":
		return New(NodeLost, sentence("node %s was lost: it is not ready, gone, or tainted (%s)", node, mark.Message), restartCure)
	case corev1.PodReasonTerminationByKubelet:
		if strings.Contains(mark.Message, "Preempted") {
			return New(Preempted, sentence("the pod was preempted by node %s: %s", node, mark.Message), restartCure)
		}
		return New(NodeLost, sentence("node %s stopped the pod: %s", node, mark.Message), restartCure)
	default:
		return New(Evicted, sentence("the pod was evicted (%s): %s", mark.Reason, mark.Message), restartCure)
	}
}

func (p Pod) deleted() *Failure {
	if !p.Gone && p.DeletionTimestamp == nil {
		return nil
	}
	return New(Deleted, fmt.Sprintf("the pod %s was deleted by someone other than the runner.", p.Name),
		"Restart the build. The cluster's audit log shows who deleted it.")
}

func (p Pod) nodeRestarted() *Failure {
	for _, status := range p.Status.ContainerStatuses {
		if end := status.State.Terminated; end != nil && end.Reason == "Unknown" && end.ExitCode == 255 && p.stepOf(status.Name) != nil {
			return New(NodeLost, fmt.Sprintf("node %s was lost: it restarted, which stopped the pod's containers.", p.Spec.NodeName), restartCure)
		}
	}
	return nil
}

func (p Pod) initFailed() *Failure {
	if p.Status.Phase != corev1.PodFailed {
		return nil
	}
	for i, status := range p.Status.InitContainerStatuses {
		if end := status.State.Terminated; end != nil && end.ExitCode != 0 && !p.isSidecar(i) {
			return New(StartFailed, sentence("the pod's init container %s failed with exit code %d (%s) %s", status.Name, end.ExitCode, end.Reason, end.Message),
				"It is no step of the pipeline: ask an operator.")
		}
	}
	return nil
}

func (p Pod) isSidecar(initContainer int) bool {
	return initContainer < len(p.Spec.InitContainers) && p.Spec.InitContainers[initContainer].RestartPolicy != nil
}

// A pod whose containers have simply ended has no reason.
func (p Pod) failed() *Failure {
	if p.Status.Phase != corev1.PodFailed || p.Status.Reason == "" {
		return nil
	}
	return New(Cluster, sentence("the pod failed (%s): %s", p.Status.Reason, p.Status.Message), restartCure)
}

func (p Pod) stepOf(container string) *plan.Step {
	for i := range p.Steps {
		if p.Steps[i].Container == container {
			return &p.Steps[i]
		}
	}
	return nil
}
