package compiler

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/drone/runner-go/container"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/script"
)

const defaultWorkspace = "/drone/src"

var driveLetter = regexp.MustCompile(`^[A-Za-z]:`)

// workspace is the directory of the source, as containers see it.
func (in Input) workspace() string {
	dir := cmp.Or(in.Pipeline.Workspace, defaultWorkspace)
	if in.onWindows() {
		return windowsPath(dir)
	}
	dir = path.Join("/", dir)
	if container.IsRestrictedVolume(dir) || dir == "/run" || strings.HasPrefix(dir, script.StatusDir) {
		return defaultWorkspace
	}
	return dir
}

func windowsPath(dir string) string {
	dir = strings.ReplaceAll(dir, "/", `\`)
	if driveLetter.MatchString(dir) {
		return dir
	}
	return `c:\` + strings.TrimPrefix(dir, `\`)
}

// workingDir leaves a service with no commands in its image's own directory.
func (d *draft) workingDir(s *step) string {
	switch dir := s.source.WorkingDir; {
	case dir == "":
		return onlyIf(!s.Detached || len(s.source.Commands) > 0, d.workspace)
	case path.IsAbs(dir), d.onWindows() && (driveLetter.MatchString(dir) || dir[0] == '\\'):
		return dir
	case d.onWindows():
		return windowsPath(d.workspace + "/" + dir)
	default:
		return path.Join(d.workspace, dir)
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
