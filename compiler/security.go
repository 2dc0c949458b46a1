package compiler

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
)

// secureContainers sets each container's user and privileges. The policy
// overrides the step, which overrides the other pod controls.
func secureContainers(d *draft) error {
	container := cmp.Or(d.policy().Controls.SecurityContext, &corev1.SecurityContext{})
	pod := cmp.Or(d.policy().Controls.PodSecurityContext, &corev1.PodSecurityContext{})
	for _, s := range d.steps {
		user, group, warnings := d.rules.StepIDs(s.source)
		s.Warnings = append(s.Warnings, warnings...)
		context := cmp.Or(d.controls.SecurityContext.DeepCopy(), &corev1.SecurityContext{})
		context.RunAsUser = cmp.Or(container.RunAsUser, pod.RunAsUser, user, context.RunAsUser)
		context.RunAsGroup = cmp.Or(container.RunAsGroup, pod.RunAsGroup, group, context.RunAsGroup)
		grantPrivileges(context, s.privileges)
		s.container.SecurityContext = onlyIf(*context != corev1.SecurityContext{}, context.DeepCopy())
	}
	for i := range d.pod.Spec.InitContainers {
		d.pod.Spec.InitContainers[i].SecurityContext = d.controls.SecurityContext.DeepCopy()
	}
	if d.restricted() {
		restrict(d)
	}
	moveGroupToSteps(d)
	return checkUsers(d)
}

// moveGroupToSteps moves a pod's group to its steps if the pod has no user.
// containerd cannot start such a pod, while a container takes its image's user.
func moveGroupToSteps(d *draft) {
	pod := d.pod.Spec.SecurityContext
	if pod == nil || pod.RunAsGroup == nil || pod.RunAsUser != nil {
		return
	}
	for _, s := range d.steps {
		s.container.SecurityContext = cmp.Or(s.container.SecurityContext, &corev1.SecurityContext{})
		s.container.SecurityContext.RunAsGroup = cmp.Or(s.container.SecurityContext.RunAsGroup, pod.RunAsGroup)
	}
	d.pod.Spec.SecurityContext = pod.DeepCopy()
	d.pod.Spec.SecurityContext.RunAsGroup = nil
}

// checkUsers refuses now what the kubelet would refuse at the step's turn.
func checkUsers(d *draft) error {
	for _, s := range d.steps {
		if user, nonRoot := d.userOf(s); user != nil && *user == 0 && nonRoot {
			return s.errorf("user", "it runs as user 0, which %s forbids: remove user, or give another number",
				cmp.Or(onlyIf(d.restricted(), restrictedSetting), "the pod's runAsNonRoot"))
		}
	}
	return nil
}

// userOf returns the step's user, or nil where its image or the cluster chooses
// one, and whether root is forbidden.
func (d *draft) userOf(s *step) (user *int64, nonRoot bool) {
	pod := cmp.Or(d.pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	own := cmp.Or(s.container.SecurityContext, &corev1.SecurityContext{})
	return cmp.Or(own.RunAsUser, pod.RunAsUser), isTrue(cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot))
}
