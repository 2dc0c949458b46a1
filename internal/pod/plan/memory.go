package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// SharedMemoryDir is a filesystem in memory that all of a pod's containers share.
const SharedMemoryDir = "/dev/shm"

// MemoryMounts gives one mount for each of the pod's filesystems in memory that a container can write to.
// The mount of the pod's own /dev/shm has no name.
func MemoryMounts(pod *corev1.PodSpec, container *corev1.Container) (mounts []corev1.VolumeMount) {
	if !pod.HostIPC && !slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == SharedMemoryDir }) {
		mounts = append(mounts, corev1.VolumeMount{MountPath: SharedMemoryDir})
	}
	for _, volume := range pod.Volumes {
		if volume.EmptyDir == nil || volume.EmptyDir.Medium != corev1.StorageMediumMemory {
			continue
		}
		if i := slices.IndexFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name && !m.ReadOnly }); i >= 0 {
			mounts = append(mounts, container.VolumeMounts[i])
		}
	}
	return mounts
}
