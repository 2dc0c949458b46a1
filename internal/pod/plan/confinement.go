package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// ConfinementVolume is mounted by the containers that are safe only in a user namespace, and by no others.
const ConfinementVolume = "confinement"

// ConfinedContainers gives those containers. It reads the pod alone, so a successor and the API server's copy give the same.
func ConfinedContainers(pod *corev1.Pod) (confined []corev1.Container) {
	for _, c := range pod.Spec.Containers {
		if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == ConfinementVolume }) {
			confined = append(confined, c)
		}
	}
	return confined
}

// IsPrivileged is true of a container that is root on its node, which a confined one is not.
func IsPrivileged(c corev1.Container) bool {
	return c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false)
}
