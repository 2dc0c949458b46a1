package compiler

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

const (
	restrictedSetting = "DRONE_POD_SECURITY=restricted"
	nonRootID         = int64(1000)
	nonRootHome       = "/home/drone"
)

// restrict fills in what the restricted Pod Security level asks for, wherever
// nothing else has set it.
func restrict(d *draft) {
	pod := cmp.Or(d.pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	d.pod.Spec.SecurityContext = pod
	pod.RunAsNonRoot = cmp.Or(pod.RunAsNonRoot, new(true))
	if d.onWindows() {
		// The level asks no more of a pod that says it is for Windows.
		d.pod.Spec.OS = &corev1.PodOS{Name: corev1.Windows}
		pod.WindowsOptions = cmp.Or(pod.WindowsOptions, &corev1.WindowsSecurityContextOptions{RunAsUserName: new("ContainerUser")})
		return
	}
	if !d.Config.Pod.AssignedIDs {
		pod.RunAsUser = cmp.Or(pod.RunAsUser, new(nonRootID))
		pod.RunAsGroup = cmp.Or(pod.RunAsGroup, new(nonRootID))
		pod.FSGroup = cmp.Or(pod.FSGroup, new(nonRootID))
	}
	pod.SeccompProfile = cmp.Or(pod.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	for i := range d.pod.Spec.InitContainers {
		dropPrivileges(&d.pod.Spec.InitContainers[i])
	}
	for _, s := range d.steps {
		dropPrivileges(&s.container)
		// Each step has a home of its own, so that what one leaves there reaches no other.
		name := "home-" + strconv.Itoa(s.Number)
		if !s.isClone && !s.mountsAt(nonRootHome) {
			d.addVolume(name, emptyDir())
			s.mount(corev1.VolumeMount{Name: name, MountPath: nonRootHome})
		}
	}
}

func dropPrivileges(c *corev1.Container) {
	context := cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	c.SecurityContext = context
	context.AllowPrivilegeEscalation = cmp.Or(context.AllowPrivilegeEscalation, new(false))
	context.Capabilities = cmp.Or(context.Capabilities, &corev1.Capabilities{})
	context.Capabilities.Drop = []corev1.Capability{"ALL"}
}
