package kubetest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SetNodeMemory gives the node a size in bytes. Pods whose requests do not fit wait for room.
func (c *Cluster) SetNodeMemory(bytes int64) { c.change(func() { c.nodeMemory = bytes }) }

// schedule gives the pod the node if it fits, and a new status that says which.
func (c *Cluster) schedule(pod *corev1.Pod) (hasNode bool) {
	mark := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	phase := corev1.PodRunning
	if pod.Spec.NodeName != "" || !c.nodeIsGoing && c.fits(pod) && !c.isTiedDown(pod) {
		pod.Spec.NodeName = nodeName
	} else {
		phase, mark.Status = corev1.PodPending, corev1.ConditionFalse
		mark.Reason, mark.Message = corev1.PodReasonUnschedulable, "0/1 nodes are available: 1 Insufficient memory. preemption: 0/1 nodes are available: "
		switch {
		case c.nodeIsGoing:
			mark.Message = "0/1 nodes are available: 1 node(s) had untolerated taint(s)."
		case c.fits(pod):
			mark.Message = "0/1 nodes are available: 1 node(s) didn't match PersistentVolume's node affinity."
		case memoryOf(pod) > c.nodeMemory:
			mark.Message += "1 Preemption is not helpful for scheduling."
		default:
			mark.Message += "1 No preemption victims found for incoming pod."
		}
	}
	if i := slices.IndexFunc(pod.Status.Conditions, func(old corev1.PodCondition) bool { return old.Type == mark.Type && old.Status == mark.Status }); i >= 0 {
		mark.LastTransitionTime = pod.Status.Conditions[i].LastTransitionTime
	}
	disruptions := slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(old corev1.PodCondition) bool { return old.Type != corev1.DisruptionTarget })
	pod.Status = corev1.PodStatus{Phase: phase, QOSClass: qosOf(pod), Conditions: append([]corev1.PodCondition{mark}, disruptions...)}
	return pod.Spec.NodeName != ""
}

func (c *Cluster) fits(pod *corev1.Pod) bool {
	if c.nodeMemory == 0 {
		return true
	}
	needed := memoryOf(pod)
	for _, other := range c.pods() {
		if other.Spec.NodeName != "" {
			needed += memoryOf(other)
		}
	}
	return needed <= c.nodeMemory
}
