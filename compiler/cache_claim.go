package compiler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/origin"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// cacheSize adds up the sizes that are written. The caches that have none share the runner's.
func cacheSize(d *draft) int64 {
	sizes := onlyIf(len(d.policy().Cache.Paths) > 0 || slices.ContainsFunc(d.declared, d.getsToolCaches), []int64{d.policy().Cache.Size})
	if slices.ContainsFunc(d.steps, func(s *step) bool { return slices.ContainsFunc(s.container.VolumeMounts, plan.IsLayers) }) {
		sizes = append(sizes, 0)
	}
	for _, v := range d.caches {
		if len(v.mounted) > 0 {
			sizes = append(sizes, v.size)
		}
	}
	maxSize := d.Config.Cache.MaxBytes()
	var written int64
	for _, size := range sizes {
		written += min(size, maxSize+1)
	}
	if written > maxSize && d.Config.Cache.IsOn() {
		d.warnf("the caches' sizes add up to more than the runner allows (DRONE_CACHE_MAX_SIZE), so they share %s", quantity.FormatBytes(maxSize))
	}
	return min(written+onlyIf(slices.Contains(sizes, 0), int64(d.Config.Cache.Size)), maxSize)
}

// planClaim decides how the pod gets write access to a new claim, whose top directory belongs to root.
// An fsGroup would also change every other volume, and mark the workspace's directories setgid. So a pod uses one
// only if it has one already or may not run as root. Any other pod gets an init container that runs chmod.
func planClaim(d *draft) error {
	c := d.plan.Cache
	if c == nil {
		return nil
	}
	pod := cmp.Or(d.pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	all := cmp.Or(d.controls.SecurityContext, &corev1.SecurityContext{})
	user := cmp.Or(all.RunAsUser, pod.RunAsUser)
	nonRoot := formatID(user) != "" || isTrue(pod.RunAsNonRoot) || isTrue(all.RunAsNonRoot)
	switch {
	case pod.FSGroup != nil, d.Config.Pod.AssignedIDs:
	case nonRoot:
		c.Group = new(nonRootID)
	default:
		c.Opener = cacheOpener(d)
	}
	if origin.ShareOf(d.Repo, d.Build) == origin.Copy {
		c.Copier = cacheCopier(d, nonRoot || d.Config.Pod.AssignedIDs, user)
	}
	c.Owners, c.Unsupported = fmt.Sprintf("%s:%s", formatID(user), formatID(cmp.Or(pod.FSGroup, c.Group))), whyNoClaim(d)
	return nil
}

// cacheOpener returns an init container that gives the volume's root the mode of a temp volume, which the kubelet passes on to each subPath.
func cacheOpener(d *draft) *corev1.Container {
	// A shared filesystem may refuse, and is then open to all already.
	return cacheHelper(d, "open-cache", []string{"/bin/sh", "-c", "chmod 0777 " + script.CacheDir + " || true"})
}

// cacheCopier returns an init container that fills the pod's empty volume from a claim. It leaves out
// image layers, whose marks of deleted files no copy keeps, and which would take longer to copy than to build.
func cacheCopier(d *draft, nonRoot bool, user *int64) *corev1.Container {
	var dirs []string
	for _, s := range d.steps {
		for _, m := range s.container.VolumeMounts {
			top, _, _ := strings.Cut(m.SubPath, "/")
			if m.Name == plan.CacheVolume && !m.ReadOnly && !plan.IsLayers(m) {
				dirs = append(dirs, top+onlyIf(top == linkedCacheDir, "/*"))
			}
		}
	}
	command := script.CopyCache(distinct(dirs))
	for i, word := range command {
		command[i] = escape(word)
	}
	copier := cacheHelper(d, "copy-cache", command)
	copier.VolumeMounts = append(copier.VolumeMounts, corev1.VolumeMount{Name: plan.SourceVolume, MountPath: script.CopyFrom, ReadOnly: true})
	// A LimitRange may add a limit that the runner does not know of.
	limit := &corev1.ResourceFieldSelector{Resource: "limits.ephemeral-storage", Divisor: resource.MustParse("1Ki")}
	copier.Env = []corev1.EnvVar{{Name: script.CopyLimit, ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: limit}}}
	if nonRoot {
		copier.SecurityContext.RunAsUser = user
	} else {
		copier.SecurityContext.Capabilities.Add = []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER"}
	}
	return onlyIf(len(dirs) > 0, copier)
}

func cacheHelper(d *draft, name string, command []string) *corev1.Container {
	var names []string
	for _, c := range slices.Concat(d.pod.Spec.InitContainers, d.pod.Spec.Containers) {
		names = append(names, c.Name)
	}
	helper := new(initContainer(d, name, names, d.pod.Spec.Containers[0].Resources, corev1.VolumeMount{Name: plan.CacheVolume, MountPath: script.CacheDir}))
	helper.Command, helper.SecurityContext = command, &corev1.SecurityContext{RunAsUser: new(int64(0)), ReadOnlyRootFilesystem: new(true)}
	dropPrivileges(helper)
	return helper
}

func whyNoClaim(d *draft) string {
	hasClaim := func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil && !v.PersistentVolumeClaim.ReadOnly }
	limitsDisk := func(c corev1.Container) bool { return !c.Resources.Limits.StorageEphemeral().IsZero() }
	copies := origin.ShareOf(d.Repo, d.Build) == origin.Copy
	switch {
	case d.Repo.Slug == "":
		return "a cache belongs to a repository; name it with --repo-slug OWNER/NAME"
	case d.Namespace() == "":
		return "the stage has a namespace of its own, which no claim outlasts"
	case d.onWindows():
		return "Windows pods get no claim"
	case d.pod.Spec.NodeName != "":
		return "node_name bypasses the scheduler, which places claims; use node_selector"
	case copies && origin.IsFork(d.Repo, d.Build):
		return "a fork's code gets no copy of the default branch's"
	case copies && d.plan.Cache.Copier == nil:
		return "this build can only have a copy of the default branch's, and image layers are not copied"
	case copies && slices.ContainsFunc(d.pod.Spec.Containers, limitsDisk):
		return "this build can only have a copy of the default branch's, which would count against the pod's limit on disk"
	case d.plan.Cache.Group != nil && slices.ContainsFunc(d.pod.Spec.Volumes, hasClaim):
		return "the pod would need an fsGroup, which changes the files of its claim volumes too; set one in pod_security_context"
	}
	return ""
}
