package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const imagePipeline = `kind: pipeline
type: kubernetes
name: default
steps:
- {name: plugins/docker, image: plugins/docker}
`

const unlessUnused = "If no untrusted repository builds images, set DRONE_RUNNER_PRIVILEGED_BUILTINS=false."

// checkConfinement tells whether an untrusted repository's image build would get its user namespace.
// It finds no more than warnings, as all other builds run.
func (c checkup) checkConfinement(ctx context.Context, s sample, nodes []corev1.Node) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	subject := s.subject + " that builds an image"
	s.pipeline = imagePipeline
	in, err := s.input()
	if err != nil {
		return // as for the plain sample, which has said so
	}
	p, err := compiler.Compile(in)
	if err != nil {
		c.add(warning, subject, err.Error(), unlessUnused)
		return
	}
	if len(plan.ConfinedContainers(p.Pod)) == 0 {
		return
	}
	stored, err := c.cluster.Try(ctx, p)
	var fault *failure.Failure
	if err != nil {
		fault = failure.Pod{Pod: p.Pod, Steps: p.Steps}.ConfinementRefused(failure.Refusal(err, "it", p.Pod.Namespace, len(p.Secrets)))
	} else {
		fault = failure.Pod{Pod: stored, Steps: p.Steps}.Classify()
	}
	switch {
	case fault != nil && fault.Reason == failure.Unconfinable:
		c.add(warning, subject, fault.Error(), unlessUnused)
		return
	case fault == nil && p.Namespace == nil:
		c.add(ok, subject, "would be admitted, with a user namespace")
	}
	checkNodesConfine(c.report, subject, p.Pod, nodes)
}

// checkNodesConfine looks only at the nodes that the pod could get.
func checkNodesConfine(r *report, subject string, pod *corev1.Pod, nodes []corev1.Node) {
	lacks, candidates := map[string]int{}, 0
	for i := range nodes {
		if obstacle(pod, &nodes[i]) != "" {
			continue
		}
		candidates++
		if lack := whyNoUserNamespaces(pod, &nodes[i]); lack != "" {
			lacks[lack]++
		}
	}
	var reasons []string
	for _, lack := range slices.Sorted(maps.Keys(lacks)) {
		reasons = append(reasons, plural(lacks[lack], "node")+" with "+lack)
	}
	switch {
	case len(reasons) > 0:
		r.add(warning, subject, fmt.Sprintf("would fail on %s, of the %d that it fits.", strings.Join(reasons, "; "), candidates),
			"A user namespace needs "+failure.NodeRequirements+". Upgrade those nodes, or keep builds off them with a node selector.", unlessUnused)
	case candidates > 0:
		r.add(ok, subject, "no node that it fits is known to lack user namespaces")
	}
}

// whyNoUserNamespaces names what a node reports that rules a user namespace out, or is "".
func whyNoUserNamespaces(pod *corev1.Pod, node *corev1.Node) string {
	info := node.Status.NodeInfo
	kernel, err := version.ParseGeneric(info.KernelVersion)
	// Red Hat's kernels have features of later versions.
	if err == nil && kernel.LessThan(version.MajorMinor(6, 3)) && !strings.Contains(info.KernelVersion, ".el") {
		return fmt.Sprintf("Linux %d.%d", kernel.Major(), kernel.Minor())
	}
	supports := func(handler corev1.NodeRuntimeHandler) bool {
		// The default handler has no name. Which one a runtime class stands for is not the runner's to read.
		mayRunPod := handler.Name == "" || pod.Spec.RuntimeClassName != nil
		return mayRunPod && handler.Features != nil && ptr.Deref(handler.Features.UserNamespaces, false)
	}
	if !slices.ContainsFunc(node.Status.RuntimeHandlers, supports) {
		return "a runtime that reports no user namespaces (" + info.ContainerRuntimeVersion + ")"
	}
	return ""
}
