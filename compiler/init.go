package compiler

import corev1 "k8s.io/api/core/v1"

// initContainer returns one that prepares a volume with the clone image's shell, under a name that none of the taken has.
// It asks for what the first step's container does, and so makes the pod no larger.
func initContainer(d *draft, name string, taken []string, first corev1.ResourceRequirements, mount corev1.VolumeMount) corev1.Container {
	return corev1.Container{
		Name:            objectNames([]string{name}, "", taken)[0],
		Image:           d.Config.Images.Clone,
		ImagePullPolicy: corev1.PullIfNotPresent,
		VolumeMounts:    []corev1.VolumeMount{mount},
		Resources:       withoutExtended(first),
	}
}
