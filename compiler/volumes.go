package compiler

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// The names of the runner's volumes. A pipeline's all begin with "volume".
const (
	workspaceVolume   = "workspace"
	statusVolume      = "status"
	scriptsVolume     = "scripts"
	tmateVolume       = "tmate"
	shellVolumePrefix = "shell-"
	volumePrefix      = "volume-"
)

// mountVolumes gives each container its own mounts, the workspace, the status
// files and the operator's volumes.
func mountVolumes(d *draft) error {
	warnOfWorkspace(d)
	d.addVolume(workspaceVolume, d.workspaceSource())
	d.addVolume(statusVolume, statusSource())
	common := append([]corev1.VolumeMount{
		{Name: workspaceVolume, MountPath: d.workspace},
		{Name: statusVolume, MountPath: script.StatusDir},
	}, addRunnerVolumes(d)...)
	names := addPipelineVolumes(d)
	for _, s := range d.steps {
		s.container.VolumeMounts = make([]corev1.VolumeMount, 0, len(s.source.Volumes)+len(common)+1) // one more for the scripts
		for _, m := range s.source.Volumes {
			name, ok := names[m.Name]
			cache := d.caches[m.Name]
			if !ok && cache == nil {
				continue
			}
			if hasMountAt(common, m.Path) {
				return s.errorf("volumes", "volume %q cannot be mounted at %s, where the workspace or one of the runner's volumes is: choose another path", m.Name, m.Path)
			}
			if cache != nil {
				cache.mount(s, m)
			} else {
				s.mount(corev1.VolumeMount{Name: name, MountPath: m.Path, SubPath: m.SubPath})
			}
		}
		s.mount(common...)
	}
	return nil
}

func (d *draft) addVolume(name string, source corev1.VolumeSource) {
	d.pod.Spec.Volumes = append(d.pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
}

func (d *draft) hostVolumes() map[string]bool {
	names := map[string]bool{}
	for _, v := range d.pod.Spec.Volumes {
		names[v.Name] = v.HostPath != nil
	}
	return names
}

func (s *step) mount(mounts ...corev1.VolumeMount) {
	s.container.VolumeMounts = append(s.container.VolumeMounts, mounts...)
}

func (s *step) mountsAt(dir string) bool { return hasMountAt(s.container.VolumeMounts, dir) }

func hasMountAt(mounts []corev1.VolumeMount, dir string) bool {
	return slices.ContainsFunc(mounts, func(m corev1.VolumeMount) bool { return m.MountPath == dir })
}

func addRunnerVolumes(d *draft) []corev1.VolumeMount {
	var mounts []corev1.VolumeMount
	for i, m := range d.Config.Runner.HostMounts() {
		if d.runnerSocket(m) != nil {
			continue
		}
		name := "runner-" + strconv.Itoa(i+1)
		d.addVolume(name, hostPath(m.HostPath))
		mounts = append(mounts, corev1.VolumeMount{Name: name, MountPath: m.MountPath, ReadOnly: m.ReadOnly})
	}
	return mounts
}

// addPipelineVolumes returns the pod's name for each volume that has a source.
func addPipelineVolumes(d *draft) map[string]string {
	wanted := make([]string, len(d.Pipeline.Volumes))
	for i, v := range d.Pipeline.Volumes {
		wanted[i] = volumePrefix + v.Name
	}
	hasSubPath := map[string]bool{}
	for _, s := range d.steps {
		for _, m := range s.source.Volumes {
			hasSubPath[m.Name] = hasSubPath[m.Name] || m.SubPath != ""
		}
	}
	names := map[string]string{}
	for i, name := range objectNames(wanted, "volume", nil) {
		v := d.Pipeline.Volumes[i]
		if source, ok := volumeSource(v); ok && names[v.Name] == "" {
			if source.HostPath != nil && hasSubPath[v.Name] {
				// The kubelet looks for a subPath before the runtime could make the directory.
				source.HostPath.Type = new(corev1.HostPathDirectoryOrCreate)
			}
			d.addVolume(name, source)
			names[v.Name] = name
		}
	}
	return names
}

func volumeSource(v *pipeline.Volume) (source corev1.VolumeSource, ok bool) {
	switch {
	case v.Temp != nil:
		source.EmptyDir = &corev1.EmptyDirVolumeSource{
			Medium:    onlyIf(v.Temp.Memory, corev1.StorageMediumMemory),
			SizeLimit: onlyIf(v.Temp.SizeLimit > 0, resource.NewQuantity(v.Temp.SizeLimit, resource.BinarySI)),
		}
	case v.Host != nil:
		source = hostPath(v.Host.Path)
	case v.Claim != nil:
		source.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: v.Claim.Name, ReadOnly: v.Claim.ReadOnly}
	case v.ConfigMap != nil:
		source.ConfigMap = &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: v.ConfigMap.Name},
			DefaultMode:          v.ConfigMap.DefaultMode,
			Optional:             new(v.ConfigMap.Optional),
		}
	case v.Secret != nil:
		source.Secret = &corev1.SecretVolumeSource{SecretName: v.Secret.Name, DefaultMode: v.Secret.DefaultMode, Optional: new(v.Secret.Optional)}
	default:
		return source, false
	}
	return *source.DeepCopy(), true
}

func emptyDir() corev1.VolumeSource {
	return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
}

// hostPath has no type, so that it may be a file or a socket. Where nothing is there, the runtime makes a directory.
func hostPath(path string) corev1.VolumeSource {
	return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}
}

func statusSource() corev1.VolumeSource {
	return corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		{Path: "env", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations"}},
		{Path: script.GateFile, FieldRef: annotationField(plan.AnnotationGate)},
	}}}
}

func annotationField(key string) *corev1.ObjectFieldSelector {
	return &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + key + "']"}
}
