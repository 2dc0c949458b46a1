package compiler

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

func (in Input) isDocker() bool { return in.Pipeline.Type == pipeline.Docker }

// dockerVariables are those that only the Docker runner sets. With the last two, "docker run --network $DRONE_DOCKER_NETWORK_ID
// -v $DRONE_DOCKER_VOLUME_ID:/src" reaches the services and the workspace, as a daemon of the stage has the pod's network and paths.
func (d *draft) dockerVariables() map[string]string {
	return onlyIf(d.isDocker(), map[string]string{
		"DRONE_WORKSPACE_BASE":    d.workspace,
		"DRONE_WORKSPACE_PATH":    d.Pipeline.SourceDir,
		"DRONE_DOCKER_NETWORK_ID": "host",
		"DRONE_DOCKER_VOLUME_ID":  d.workspace,
	})
}

// leavesUnset is true of an empty variable of a Docker pipeline. The image's own value then stands, or a plugin's default.
func (in Input) leavesUnset(value string) bool { return in.isDocker() && value == "" }

// mountAsDocker gives each step its own volumes in memory, as Docker does, and its read-only mounts.
func mountAsDocker(d *draft) error {
	if !d.isDocker() {
		return nil
	}
	inMemory, isTaken := map[string]corev1.VolumeSource{}, map[string]bool{}
	for _, v := range d.pod.Spec.Volumes {
		if v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumMemory {
			inMemory[v.Name] = v.VolumeSource
		}
	}
	add := func(source corev1.VolumeSource) string {
		name := "memory-" + strconv.Itoa(len(d.pod.Spec.Volumes))
		d.addVolume(name, *source.DeepCopy())
		return name
	}
	for _, s := range d.steps {
		for i := range s.container.VolumeMounts {
			m := &s.container.VolumeMounts[i]
			if source, found := inMemory[m.Name]; found && isTaken[m.Name] {
				m.Name = add(source)
			}
			isTaken[m.Name] = true
			m.ReadOnly = m.ReadOnly || slices.ContainsFunc(s.source.Volumes, func(own pipeline.Mount) bool { return own.ReadOnly && own.Path == m.MountPath })
		}
		if size := s.source.SharedMemory; size > 0 && !s.mountsAt(plan.SharedMemoryDir) {
			source, _ := volumeSource(&pipeline.Volume{Temp: &pipeline.TempVolume{Memory: true, SizeLimit: size}})
			s.mount(corev1.VolumeMount{Name: add(source), MountPath: plan.SharedMemoryDir})
		}
	}
	return nil
}
