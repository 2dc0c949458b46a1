package compiler

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/drone/runner-go/container"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

const defaultWorkspace = "/drone/src"

var driveLetter = regexp.MustCompile(`^[A-Za-z]:`)

// workspace is the directory of the source, as containers see it.
func (in Input) workspace() string {
	dir := cmp.Or(in.Pipeline.Workspace, defaultWorkspace)
	if in.onWindows() {
		return windowsPath(dir)
	}
	dir = absolute(dir)
	if container.IsRestrictedVolume(dir) || dir == "/run" || strings.HasPrefix(dir, script.StatusDir) {
		return defaultWorkspace
	}
	return dir
}

func warnOfWorkspace(d *draft) {
	if wanted := d.Pipeline.Workspace; wanted != "" && !d.onWindows() && absolute(wanted) != d.workspace {
		d.warnf("%s", d.Pipeline.Place.Problem("workspace.path", "workspace.path: %.100q belongs to the system or the runner, so the workspace is %s; choose another path", wanted, d.workspace))
	}
}

func windowsPath(dir string) string {
	dir = strings.ReplaceAll(dir, "/", `\`)
	if driveLetter.MatchString(dir) {
		return dir
	}
	return `c:\` + strings.TrimPrefix(dir, `\`)
}

// isBelow reports whether a path is inside dir, and is not dir itself.
func isBelow(file, dir string) bool {
	rest, found := strings.CutPrefix(absolute(file), absolute(dir))
	return found && strings.HasPrefix(rest, "/")
}

// absolute is path.Join("/", name), with no allocation for a name that is absolute and clean already.
func absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Clean("/" + name)
}

// setWorkingDir returns the directory that the step's script has to make and enter at its turn, if
// any. The runtime would make it for root when it creates the container, which is before that turn.
func setWorkingDir(d *draft, s *step) (atTurn string) {
	dir := d.workingDir(s)
	s.container.WorkingDir = dir
	inVolume := slices.ContainsFunc(s.container.VolumeMounts, func(m corev1.VolumeMount) bool { return isBelow(dir, m.MountPath) })
	if s.hasScript() && inVolume && !d.onWindows() {
		s.container.WorkingDir, atTurn = d.workspace, dir
	}
	return atTurn
}

// earlyDirsRoot is among the paths at which no pipeline may mount.
var earlyDirsRoot = path.Dir(script.Dir) + "/dirs/"

// keepEarlyDirsWritable covers what a container needs in the workspace in order to exist at all:
// its mount points, and its working directory if it has no script. The runtime would make them
// for root alone. Named as a subPath, the kubelet makes them first, with the workspace's own mode.
func keepEarlyDirsWritable(d *draft, s *step, hostVolumes map[string]bool) {
	const most = 32
	needed := []string{s.container.WorkingDir}
	for _, m := range s.container.VolumeMounts {
		if mayBeFile := m.SubPath != "" && m.Name != plan.CacheVolume || hostVolumes[m.Name]; mayBeFile {
			needed = append(needed, path.Dir(m.MountPath))
		} else {
			needed = append(needed, m.MountPath)
		}
	}
	var dirs []string
	for _, dir := range needed {
		for dir = absolute(dir); isBelow(dir, d.workspace) && len(dirs) < most; dir = path.Dir(dir) {
			dirs = append(dirs, strings.TrimPrefix(dir, d.workspace+"/"))
		}
	}
	// Only the last element of a subPath gets that mode, so each parent is named before its child.
	for i, dir := range distinct(dirs) {
		s.mount(corev1.VolumeMount{Name: workspaceVolume, SubPath: dir, MountPath: earlyDirsRoot + strconv.Itoa(i+1), ReadOnly: true})
	}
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
