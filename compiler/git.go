package compiler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

const (
	gitConfigAnnotation = "io.drone.gitconfig"
	gitConfigFile       = "gitconfig"
	gitConfigVariable   = "GIT_CONFIG_SYSTEM"
	// gitConfig keeps the image's own settings, such as the filter of Git LFS.
	gitConfig = "[include]\npath = /etc/gitconfig\npath = /usr/local/etc/gitconfig\n[safe]\ndirectory = *\n"
)

// markWorkspaceSafe lets Git work in the workspace, which belongs to root, in
// the steps that run as another user. The setting comes in a file, since Git
// before 2.38 does not take it from GIT_CONFIG_COUNT.
func markWorkspaceSafe(d *draft) error {
	_, setForAll := d.shared[gitConfigVariable]
	_, setForClone := d.sharedWithClone[gitConfigVariable]
	needed := false
	for _, s := range onlyIf(!d.onWindows(), d.steps) {
		user, nonRoot := d.userOf(s)
		_, setByStep := s.source.Environment[gitConfigVariable]
		isSet := setByStep || setForClone || (setForAll && !s.isClone)
		if !isSet && (nonRoot || (user != nil && *user != 0)) {
			s.setVariable(gitConfigVariable, script.StatusDir+"/"+gitConfigFile)
			needed = true
		}
	}
	if needed {
		d.pod.Annotations[gitConfigAnnotation] = gitConfig
		volumes := d.pod.Spec.Volumes
		status := volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == statusVolume })].DownwardAPI
		status.Items = append(status.Items, corev1.DownwardAPIVolumeFile{Path: gitConfigFile, FieldRef: annotationField(gitConfigAnnotation)})
	}
	return nil
}
