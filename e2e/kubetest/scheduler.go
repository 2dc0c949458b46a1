package kubetest

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SetNodeMemory gives the node a size in bytes. Pods whose requests do not fit wait for room.
func (c *Cluster) SetNodeMemory(bytes int64) { c.change(func() { c.nodeMemory = bytes }) }

// Scheduling is what else decides whether a pod gets the node.
type Scheduling struct {
	// Before134 gives the words of a scheduler that names taints, and does not tell a small node from a full one.
	Before134 bool
	// OtherPods is the memory that pods hold which are no builds.
	OtherPods int64
	// Taint is the key of one that no pod tolerates.
	Taint string
}

// SetScheduling replaces all of that.
func (c *Cluster) SetScheduling(to Scheduling) { c.change(func() { c.scheduling = to }) }

// schedule gives the pod the node if it fits, and a new status that says which.
func (c *Cluster) schedule(pod *corev1.Pod) (hasNode bool) {
	mark := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	phase := corev1.PodRunning
	if !c.scheduling.Before134 {
		mark.ObservedGeneration = 1
	}
	if refusal := c.refusal(pod); refusal == "" {
		pod.Spec.NodeName = nodeName
	} else {
		phase, mark.Status, mark.Reason, mark.Message = corev1.PodPending, corev1.ConditionFalse, corev1.PodReasonUnschedulable, refusal
	}
	if i := slices.IndexFunc(pod.Status.Conditions, func(old corev1.PodCondition) bool { return old.Type == mark.Type && old.Status == mark.Status }); i >= 0 {
		mark.LastTransitionTime = pod.Status.Conditions[i].LastTransitionTime
	}
	disruptions := slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(old corev1.PodCondition) bool { return old.Type != corev1.DisruptionTarget })
	pod.Status = corev1.PodStatus{Phase: phase, QOSClass: qosOf(pod), Conditions: append([]corev1.PodCondition{mark}, disruptions...)}
	return pod.Spec.NodeName != ""
}

// refusal gives the scheduler's message, or "" for a pod that gets the node. It also counts a control plane, which takes no pods.
func (c *Cluster) refusal(pod *corev1.Pod) string {
	const controlPlane = "node-role.kubernetes.io/control-plane"
	var reason string
	preemption := "2 Preemption is not helpful for scheduling"
	switch {
	case pod.Spec.NodeName != "":
		return ""
	case c.nodeIsGoing:
		reason = c.untolerated("karpenter.sh/disrupted")
	case c.scheduling.Taint != "":
		reason = c.untolerated(c.scheduling.Taint)
	case !selectsNode(pod):
		reason = "node(s) didn't match Pod's node affinity/selector"
	case !c.fits(pod):
		reason = "Insufficient memory"
		if c.scheduling.Before134 || memoryOf(pod) <= c.nodeMemory {
			preemption = "1 No preemption victims found for incoming pod, 1 Preemption is not helpful for scheduling"
		}
	case c.isTiedDown(pod):
		reason = "node(s) didn't match PersistentVolume's node affinity"
	default:
		return ""
	}
	reasons := fmt.Sprintf("1 %s, 1 %s", reason, c.untolerated(controlPlane))
	if reason == c.untolerated(controlPlane) {
		reasons = "2 " + reason
	}
	return fmt.Sprintf("0/2 nodes are available: %s. no new claims to deallocate, preemption: 0/2 nodes are available: %s.", reasons, preemption)
}

func (c *Cluster) untolerated(taint string) string {
	if c.scheduling.Before134 {
		return fmt.Sprintf("node(s) had untolerated taint {%s: }", taint)
	}
	return "node(s) had untolerated taint(s)"
}

// selectsNode is false of a selector with any label but those of the platform.
func selectsNode(pod *corev1.Pod) bool {
	for label := range pod.Spec.NodeSelector {
		if label != corev1.LabelOSStable && label != corev1.LabelArchStable {
			return false
		}
	}
	return true
}

func (c *Cluster) fits(pod *corev1.Pod) bool {
	if c.nodeMemory == 0 {
		return true
	}
	needed := memoryOf(pod) + c.scheduling.OtherPods
	for _, other := range c.pods() {
		if other.Spec.NodeName != "" {
			needed += memoryOf(other)
		}
	}
	return needed <= c.nodeMemory
}
