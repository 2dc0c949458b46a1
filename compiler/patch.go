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
	// PatchPod keeps the steps' containers first, and in order.
	steps, added := pod.Spec.Containers[:len(d.steps)], pod.Spec.Containers[len(d.steps):]
	if err := checkPatchedSteps(d, steps); err != nil {
		return err
	}
	// An added container with no image was meant for a step that this pipeline lacks.
	sidecars := slices.DeleteFunc(added, func(c corev1.Container) bool { return c.Image == "" })
	pod.Spec.Containers = slices.Concat(steps, sidecars)
	d.pod, d.plan.Pod = pod, pod
	return nil
}

func checkPatchedSteps(d *draft, patched []corev1.Container) error {
	for i, s := range d.steps {
		if patched[i].Image != s.container.Image || !slices.Equal(patched[i].Command, s.container.Command) {
			return d.policy().Patch.PlaceOf(s.Container).Problem("patch", "the patch removes the container of step %q, or sets its image or command, which the runner needs to start it", s.Name)
		}
	}
	return nil
}
