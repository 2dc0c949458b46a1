package compiler

import (
	"cmp"
	"path"
	"strings"

	"github.com/drone/runner-go/container"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// workspace is the directory that the steps share, as containers see it.
func (in Input) workspace() string {
	dir := cmp.Or(in.Pipeline.Workspace, pipeline.DefaultWorkspace)
	if in.onWindows() {
		return windowsPath(dir)
	}
	dir = absolute(dir)
	if container.IsRestrictedVolume(dir) || dir == "/run" || strings.HasPrefix(dir, script.StatusDir) {
		return pipeline.DefaultWorkspace
	}
	return dir
}

// sourceIn returns the directory of the source, for a container that has the workspace at that path.
func (in Input) sourceIn(workspace string) string {
	if in.onWindows() {
		return windowsPath(path.Join(workspace, in.Pipeline.SourceDir))
	}
	return path.Join(workspace, in.Pipeline.SourceDir)
}

func warnOfWorkspace(d *draft) {
	if wanted := d.Pipeline.Workspace; wanted != "" && !d.onWindows() && absolute(wanted) != d.workspace {
		d.warnf("%s", d.Pipeline.Place.Problem("workspace.path", "workspace.path: %.100q belongs to the system or the runner, so the workspace is %s; choose another path", wanted, d.workspace))
	}
}

func (d *draft) workspaceSource() corev1.VolumeSource {
	volume := d.controls.WorkspaceVolume
	if volume == nil {
		return emptyDir()
	}
	claim := &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		StorageClassName: onlyIf(volume.StorageClass != "", new(volume.StorageClass)),
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceStorage: *resource.NewQuantity(volume.Size, resource.BinarySI),
		}},
	}}
	claim.Labels = d.runnerLabels()
	return corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: claim}}
}
