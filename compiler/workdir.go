package compiler

import (
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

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

// workingDir leaves a service with no commands in its image's own directory.
func (d *draft) workingDir(s *step) string {
	switch dir, source := s.source.WorkingDir, d.sourceIn(d.workspace); {
	case dir == "":
		return onlyIf(!s.Detached || len(s.source.Commands) > 0, source)
	case path.IsAbs(dir), d.onWindows() && (driveLetter.MatchString(dir) || dir[0] == '\\'):
		return dir
	case d.onWindows():
		return windowsPath(source + "/" + dir)
	default:
		return path.Join(source, dir)
	}
}

// precreatedDirsRoot is among the paths at which no pipeline may mount.
var precreatedDirsRoot = path.Dir(script.Dir) + "/dirs/"

// precreateWorkspaceDirs covers what a container needs in the workspace in order to exist at all:
// its mount points, and its working directory if it has no script. The runtime would make them
// for root alone. Named as a subPath, the kubelet makes them first, with the workspace's own mode.
func precreateWorkspaceDirs(d *draft, s *step, hostVolumes map[string]bool) {
	const maxDirs = 32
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
		for dir = absolute(dir); isBelow(dir, d.workspace) && len(dirs) < maxDirs; dir = path.Dir(dir) {
			dirs = append(dirs, strings.TrimPrefix(dir, d.workspace+"/"))
		}
	}
	// Only the last element of a subPath gets that mode, so each parent is named before its child.
	for i, dir := range distinct(dirs) {
		s.mount(corev1.VolumeMount{Name: workspaceVolume, SubPath: dir, MountPath: precreatedDirsRoot + strconv.Itoa(i+1), ReadOnly: true})
	}
}
