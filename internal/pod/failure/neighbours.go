package failure

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Neighbours describes the build pods that hold nodes of the kind that a pod waits for.
type Neighbours struct {
	// Any means that there is one, Earlier that one of them came before the pod, and Later that one came after it.
	Any, Earlier, Later bool
	// HoldEnough means that those on one node hold as much as the pod asks for, of all that the nodes lack. It would fit in their place.
	HoldEnough bool
}

// Placement is the same for pods that may run on the same nodes.
func Placement(pod *corev1.Pod) string {
	var affinity *corev1.NodeAffinity
	if pod.Spec.Affinity != nil {
		affinity = pod.Spec.Affinity.NodeAffinity
	}
	placement := fmt.Sprint(pod.Spec.NodeSelector, affinity)
	for _, t := range pod.Spec.Tolerations {
		if !strings.HasPrefix(t.Key, "node.kubernetes.io/") { // admission adds these
			placement += fmt.Sprintf("%q", []string{t.Key, string(t.Operator), t.Value, string(t.Effect)})
		}
	}
	return placement
}

// HasEnded reports whether a pod no longer counts for a node or a quota.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Neighbours looks for them among the runners' pods.
func (p Pod) Neighbours(builds []*corev1.Pod, lacks []quantity.Resource) (found Neighbours) {
	placement, held := Placement(p.Pod), map[string]quantity.Amounts{}
	for _, other := range builds {
		if other.Spec.NodeName == "" || HasEnded(other) || Placement(other) != placement {
			continue
		}
		onNode := held[other.Spec.NodeName]
		for _, r := range lacks {
			onNode.Set(r, onNode.Get(r)+sizing.Granted(other, r))
		}
		held[other.Spec.NodeName] = onNode
		isShort := func(r quantity.Resource) bool { return onNode.Get(r) < p.sum(corev1.ResourceName(r), requestsOf) }
		found.Any = true
		found.Earlier = found.Earlier || !p.CreationTimestamp.Before(&other.CreationTimestamp)
		found.Later = found.Later || p.CreationTimestamp.Before(&other.CreationTimestamp)
		found.HoldEnough = found.HoldEnough || len(lacks) > 0 && !slices.ContainsFunc(lacks, isShort)
	}
	return found
}
