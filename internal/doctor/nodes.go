package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// listNodes returns nil, and says why, if there are none to compare a pod with.
func (c checkup) listNodes(ctx context.Context) []corev1.Node {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	nodes, err := c.cluster.Nodes(ctx)
	switch {
	case err != nil:
		c.add(unchecked, "nodes", "cannot tell whether pods fit one: "+whyUnread(err, "nodes", "rbac.nodes"))
	case len(nodes) == 0:
		c.add(warning, "nodes", "the cluster has none, so builds run only if an autoscaler adds one")
	default:
		return nodes
	}
	return nil
}

const cureForNoFit = "Unless an autoscaler adds a node that suits it, lower DRONE_RESOURCE_REQUEST_*, or change the node selector, affinity or tolerations."

// checkFit compares the pod with each node as if the node were empty, since other pods come and go.
func checkFit(r *report, subject string, pod *corev1.Pod, nodes []corev1.Node, cure string) {
	counts := map[string]int{}
	for i := range nodes {
		counts[obstacle(pod, &nodes[i])]++
	}
	if fitting := counts[""]; fitting > 0 {
		r.add(ok, subject, fmt.Sprintf("fits %d of %s", fitting, plural(len(nodes), "node")))
		return
	}
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		reasons = append(reasons, plural(counts[reason], "node")+" with "+reason)
	}
	r.add(fault, subject, "fits no node: "+strings.Join(reasons, "; ")+".", cure)
}

// obstacle names the first thing that keeps a pod off a node, or is "".
func obstacle(pod *corev1.Pod, node *corev1.Node) string {
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches { // the dry run names a faulty affinity
		return "labels that its node selector or affinity rules out"
	}
	// A node that is cordoned, not ready or under pressure has a taint for it.
	if taint, found := scheduling.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Spec.Tolerations, blocksScheduling, true); found {
		return "the taint " + taint.Key
	}
	requests := podresource.PodRequests(pod, podresource.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if needed := requests[name]; needed.Cmp(node.Status.Allocatable[name]) > 0 {
			return fmt.Sprintf("less %s than %s", name, &needed)
		}
	}
	return ""
}

func blocksScheduling(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule
}
