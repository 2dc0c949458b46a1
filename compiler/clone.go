package compiler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/origin"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

const (
	cloneHomeVolume = "clone-home"
	// cloneHome has the status directory's prefix, which no workspace may have.
	cloneHome = script.StatusDir + "-home"
)

// clone is the clone step, or nil if none runs.
func (d *draft) clone() *step { return onlyIf(d.steps[0].isClone, d.steps[0]) }

// isolateClone applies when only the clone step has the credentials. It removes the pipeline's settings that
// could send them elsewhere, and lists those in the clone step's log.
func isolateClone(d *draft) error {
	clone := d.clone()
	if clone == nil || !d.rules.IsolatesClone() {
		return nil
	}
	late := *d.Config
	late.Engine.Start = config.StartLate
	d.Config = &late

	var names, keys []string
	spec, own := &d.pod.Spec, d.ownVariables()
	allowed := d.rules.CloneVariables(own)
	spec.HostAliases, names = d.rules.CloneAliases(spec.HostAliases, d.mergeVariables(allowed))
	spec.DNSConfig, keys = trust.CloneDNS(spec.DNSConfig)

	because := d.rules.WhyIsolated()
	maps.DeleteFunc(own, func(name, _ string) bool { _, kept := allowed[name]; return kept })
	if d.Pipeline.Clone.SkipVerify {
		delete(own, "GIT_SSL_NO_VERIFY")
		clone.warnf("clone.skip_verify is ignored here, %s; the runner's operator can add the Git server's certificate", because)
	}
	if len(own) > 0 {
		clone.warnf("the pipeline's variables and the build's parameters are left out here, %s: %s", because, listNames(slices.Sorted(maps.Keys(own))))
	}
	if len(names) > 0 {
		clone.warnf("no host alias or service can have the name of the Git server or a proxy, %s; left out of the pod: %s", because, listNames(distinct(names)))
	}
	if len(keys) > 0 {
		clone.warnf("the pipeline cannot choose how names are resolved, %s; left out of the pod: %s", because, listNames(keys))
	}
	return nil
}

// listNames lists the first names, and counts the rest.
func listNames(names []string) string {
	const maxListed = 20
	if len(names) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}

// prepareClone gives the clone step what the clone image needs, such as a writable HOME. The image writes
// $HOME/.netrc, and carries on without credentials if it cannot. For a user that the image does not know,
// HOME would be / under containerd, and the workspace under CRI-O.
func prepareClone(d *draft) error {
	clone := d.clone()
	if clone == nil {
		return nil
	}
	if d.rules.IsolatesClone() {
		moveWorkspace(d, clone)
	}
	if d.Build.After == "" && d.Build.Target == "" {
		checkOutRef(clone, cmp.Or(d.Build.Ref, "HEAD"))
	}
	// Gogs names no commit for a pull request. The clone image would merge nothing, and the steps would test the target branch.
	if d.Build.After == "" && d.Build.Target != "" && d.Build.Ref != "" && origin.IsPullRequest(d.Build) {
		clone.setVariable("DRONE_COMMIT_SHA", "FETCH_HEAD")
	}
	if !d.onWindows() {
		d.addVolume(cloneHomeVolume, emptyDir())
		clone.mount(corev1.VolumeMount{Name: cloneHomeVolume, MountPath: cloneHome})
		clone.setVariable("HOME", cloneHome)
	}
	return nil
}

// checkOutRef serves exec with neither a branch nor a commit. The clone image
// then fetches what its remote is set to fetch, and checks out DRONE_COMMIT_SHA.
func checkOutRef(clone *step, ref string) {
	const local = "refs/drone/start"
	// Every Git reads this variable, which is how "git -c" reaches its children.
	clone.setVariable("GIT_CONFIG_PARAMETERS", "'remote.origin.fetch=+"+strings.ReplaceAll(ref, "'", `'\''`)+":"+local+"'")
	clone.setVariable("DRONE_COMMIT_SHA", local)
}

// moveWorkspace gives a step the workspace at the default path.
func moveWorkspace(d *draft, s *step) {
	dir := pipeline.DefaultWorkspace
	if d.onWindows() {
		dir = windowsPath(dir)
	}
	mounts := s.container.VolumeMounts
	mounts[slices.IndexFunc(mounts, func(m corev1.VolumeMount) bool { return m.Name == workspaceVolume })].MountPath = dir
	s.container.WorkingDir = d.sourceIn(dir)
	s.setVariable("DRONE_WORKSPACE", d.sourceIn(dir))
}
