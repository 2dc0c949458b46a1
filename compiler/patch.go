package compiler

import (
	"cmp"
	"slices"

	"github.com/drone/runner-go/labels"
	corev1 "k8s.io/api/core/v1"
)

// applyPatch applies the policy's patch, and then restores what the runner needs in order to find the pod and start its steps.
func applyPatch(d *draft) error {
	policy := d.policy()
	if len(policy.Patch) == 0 {
		return nil
	}
	pod, err := policy.PatchPod(d.pod)
	if err != nil {
		return err
	}
	pod.Name, pod.Namespace = d.pod.Name, d.pod.Namespace
	pod.Labels = labels.Combine(pod.Labels, d.runnerLabels())
	pod.Annotations = labels.Combine(pod.Annotations, d.runnerAnnotations())
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	// Outside its user namespace, a confined step's capabilities would be real.
	pod.Spec.HostUsers = cmp.Or(d.pod.Spec.HostUsers, pod.Spec.HostUsers)
	pod.Spec.Containers, err = stepsFirst(d, pod.Spec.Containers)
	if err != nil {
		return err
	}
	d.pod, d.plan.Pod = pod, pod
	return nil
}

// stepsFirst restores the order of the steps' containers, since a merge moves
// those that a patch names to the front. Sidecars follow them.
func stepsFirst(d *draft, patched []corev1.Container) ([]corev1.Container, error) {
	numbers := make(map[string]int, len(d.steps))
	for _, s := range d.steps {
		numbers[s.Container] = s.Number
	}
	ordered := make([]corev1.Container, len(d.steps))
	var sidecars []corev1.Container
	for _, c := range patched {
		if number, isStep := numbers[c.Name]; isStep {
			ordered[number-1] = c
		} else if c.Image != "" {
			// With no image, it was meant for a step that this pipeline lacks.
			sidecars = append(sidecars, c)
		}
	}
	for i, s := range d.steps {
		if c := ordered[i]; c.Image != s.container.Image || !slices.Equal(c.Command, s.container.Command) {
			return nil, d.policy().Patch.PlaceOf(s.Container).Problem("patch", "the patch removes the container of step %q, or sets its image or command, which the runner needs to start it", s.Name)
		}
	}
	return slices.Concat(ordered, sidecars), nil
}
