package failure

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/sizing"
)

// Pod is what is known of a stage's pod.
type Pod struct {
	*corev1.Pod
	// Gone means that the API server no longer has it, and Pod is its last state.
	Gone  bool
	Steps []plan.Step
	// Sizes has an entry for each of Steps, or none where a stage that was taken over no longer compiles.
	Sizes sizing.Result
}

const restartCure = "Restart the build."

// Classify says why no step can go on in the pod, or returns nil. One fault
// leaves several marks (a drained pod is also deleted), so the first rule that
// knows the pod wins.
func (p Pod) Classify() *Failure {
	ranked := []func() *Failure{p.rejected, p.evicted, p.pastDeadline, p.disrupted, p.deleted, p.nodeRestarted, p.initFailed, p.failed}
	for _, rule := range ranked {
		if failure := rule(); failure != nil {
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
	return New(Rejected,
		sentence("node %s refused the pod (%s): %s", p.Spec.NodeName, p.Status.Reason, strings.TrimPrefix(p.Status.Message, "Pod was rejected: ")),
		fmt.Sprintf("The pod asks for %s. Lower the steps' resources.requests, or let it run on another node.", p.total()))
}

func (p Pod) evicted() *Failure {
	words := p.Status.Message
	if p.Status.Reason != "Evicted" {
		mark := p.disruption()
		if mark.Reason != corev1.PodReasonTerminationByKubelet || !strings.Contains(mark.Message, "low on resource") {
			return nil
		}
		words = mark.Message
	}
	return p.eviction(words)
}

func (p Pod) eviction(words string) *Failure {
	return New(Evicted, sentence("the pod was evicted: %s", withoutUse(words)), p.evictionCure(words))
}

// MayHideEviction reports whether the pod would look the same had it been evicted for its own disk limit.
func (p Pod) MayHideEviction() bool {
	limited := func(v corev1.Volume) bool {
		return v.EmptyDir != nil && v.EmptyDir.SizeLimit != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault
	}
	return p.Status.Phase == corev1.PodSucceeded && (p.sum(corev1.ResourceEphemeralStorage, limitsOf) > 0 || slices.ContainsFunc(p.Spec.Volumes, limited))
}

// HiddenEviction explains an eviction that the pod does not show. Event is empty where there is none.
func (p Pod) HiddenEviction(event string) *Failure {
	if event != "" {
		return p.eviction(event)
	}
	return New(Evicted, "the pod was evicted: it passed one of its disk limits.",
		"Raise resources.limits.ephemeral-storage, or a temp volume's size_limit. To say which, the runner needs the permission to list and watch events.")
}

// The kubelet's figures of use count a container's own files and leave out
// the workspace, which is usually what filled the disk.
var figuresOfUse = regexp.MustCompile(`Container \S+ was using \S+, request is \S+, has larger consumption of ephemeral-storage\. ?`)

func withoutUse(words string) string { return figuresOfUse.ReplaceAllString(words, "") }

var (
	volumeInWords    = regexp.MustCompile(`EmptyDir volume "([^"]*)"`)
	containerInWords = regexp.MustCompile(`Container (\S+) exceeded its local ephemeral storage limit`)
)

func (p Pod) evictionCure(words string) string {
	const storage = corev1.ResourceEphemeralStorage
	switch volume, container := volumeInWords.FindStringSubmatch(words), containerInWords.FindStringSubmatch(words); {
	case volume != nil:
		return fmt.Sprintf("The pod requested %s disk. Raise the limit of volume %q, as in temp: {size_limit: %s}",
			p.requested(storage), pipelineName(volume[1]), p.largerVolume(volume[1]))
	case container != nil:
		return fmt.Sprintf("The pod requested %s disk. Raise the limit of step %q, as in resources: {limits: {ephemeral-storage: %s}}",
			p.requested(storage), p.stepName(container[1]), doubled(amount(limitsOf(p.container(container[1])), storage)))
	case strings.Contains(words, "ephemeral local storage"):
		return fmt.Sprintf("The pod requested %s disk, and the workspace counts against the sum of the steps' limits. Raise one, as in resources: {limits: {ephemeral-storage: %s}}",
			p.requested(storage), doubled(p.sum(storage, limitsOf)))
	case strings.Contains(words, "resource: memory"):
		return fmt.Sprintf("The pod requested %s memory, and used more. Reserve what the step needs, as in resources: {requests: {memory: %s}}",
			p.requested(corev1.ResourceMemory), atLeastGiB(p.sum(corev1.ResourceMemory, requestsOf), 2))
	case strings.Contains(words, "resource: ephemeral-storage"):
		return fmt.Sprintf("The pod requested %s disk, and the workspace counts. Reserve what the build needs, as in resources: {requests: {ephemeral-storage: %s}}",
			p.requested(storage), atLeastGiB(p.sum(storage, requestsOf), 2))
	}
	return restartCure
}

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
