package sizing

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// This file has how pods stand on their node.

// grantedRequests gives each container's requests as the kubelet has last accepted them.
func grantedRequests(pod *corev1.Pod) map[string]corev1.ResourceList {
	granted := make(map[string]corev1.ResourceList, len(pod.Spec.Containers))
	for _, container := range pod.Spec.Containers {
		granted[container.Name] = container.Resources.Requests
	}
	for _, status := range pod.Status.ContainerStatuses {
		if status.AllocatedResources != nil {
			granted[status.Name] = status.AllocatedResources
		}
	}
	return granted
}

// Granted gives what its node has given a pod's containers. A growth that still waits can ask for more than the node has.
func Granted(pod *corev1.Pod, r quantity.Resource) (total int64) {
	for _, requests := range grantedRequests(pod) {
		total += amountIn(requests, r)
	}
	return total
}

// Occupant is the memory that a pod is known to use at present, and that it was granted.
type Occupant struct{ Using, Granted int64 }

// Overrun gives the index of the pod that is furthest above its grant, if the pods use more than their node has for pods.
// The kubelet then evicts one within ten seconds. It ranks them by figures that can be as old, and so can miss a sudden rise.
func Overrun(allocatable int64, pods []Occupant) (furthest int, found bool) {
	var total, excess int64
	for i, pod := range pods {
		total += pod.Using
		if above := pod.Using - pod.Granted; above > excess {
			furthest, excess = i, above
		}
	}
	return furthest, allocatable > 0 && total > allocatable && excess > 0
}
