package compiler

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// All of a stage's caches are directories of one volume, so that a stage needs one claim. No step
// can write to that volume's root, so none can remove a directory from under a container that waits.

// cacheVolumes has what is known of each of a pipeline's volumes whose source is the cache.
type cacheVolumes map[string]*cacheVolume

type cacheVolume struct {
	size int64
	// users are those that its steps name, and mounted the paths in it that they mount.
	users   []string
	mounted map[string]bool
}

// newCacheVolumes goes by all declared steps, so that every build of a pipeline gets the same size and directories.
func newCacheVolumes(p *pipeline.Pipeline) cacheVolumes {
	volumes := cacheVolumes{}
	for _, v := range p.Volumes {
		if v.Cache != nil {
			volumes[v.Name] = &cacheVolume{size: v.Cache.Size, mounted: map[string]bool{}}
		}
	}
	for _, s := range slices.Concat(p.Services, p.Steps) {
		for _, m := range s.Volumes {
			if v := volumes[m.Name]; v != nil {
				v.users, v.mounted[absolute(m.SubPath)] = distinct(append(v.users, spellID(s.User))), true
			}
		}
	}
	return volumes
}

// above gives the directories that hold a mount's sub_path and that some step mounts too, the outermost first.
func (v *cacheVolume) above(m pipeline.Mount) (dirs []string) {
	for dir := absolute(m.SubPath); dir != "/"; {
		dir = path.Dir(dir)
		if v.mounted[dir] {
			dirs = slices.Insert(dirs, 0, dir)
		}
	}
	return dirs
}

// isFixed is true of a mount of a cache whose sub_path no step can replace.
func (c cacheVolumes) isFixed(m pipeline.Mount) bool {
	return c[m.Name] != nil && len(c[m.Name].above(m)) == 0
}

// mount gives a step one of its own mounts. A volume whose steps get other users starts afresh, as they could not write to it.
func (v *cacheVolume) mount(s *step, m pipeline.Mount) {
	root := cacheDir("volume", m.Name, v.users...)
	// Only the last element of a subPath is made writable, so each parent is named before its child.
	for _, dir := range v.above(m) {
		s.nameEarly(plan.CacheVolume, path.Join(root, dir))
	}
	s.mount(corev1.VolumeMount{Name: plan.CacheVolume, SubPath: path.Join(root, m.SubPath), MountPath: m.Path})
}

func cacheDir(kind, name string, users ...string) string {
	return kind + "-" + digest(name+"\x00"+strings.Join(users, ","))
}

// spellID leaves out root, which is also the user of most images.
func spellID(id *int64) string {
	return onlyIf(ptr.Deref(id, 0) != 0, strconv.FormatInt(ptr.Deref(id, 0), 10))
}

// emptyCacheDir shows the launcher the cache's filesystem. The root would too, but with
// SELinux the runtime relabels every file of a mount each time it makes a container.
const emptyCacheDir = "empty"

// mountCaches adds the policy's caches to those that the steps mount themselves.
func mountCaches(d *draft) error {
	var isUsed bool
	for _, s := range d.steps {
		if d.getsPolicyCaches(s) {
			mountPolicyCaches(d, s)
		}
		if !plan.MountsCache(s.container) {
			continue
		}
		isUsed = true
		keepParentsWritable(d, s)
		if s.Token != "" {
			s.mount(corev1.VolumeMount{Name: plan.CacheVolume, SubPath: emptyCacheDir, MountPath: script.CacheDir, ReadOnly: true})
		}
	}
	if isUsed {
		d.addVolume(plan.CacheVolume, emptyDir())
		d.plan.Cache = &plan.Cache{Size: cacheSize(d)}
	}
	return nil
}

// getsPolicyCaches is false of the plugins that start Docker. One is privileged only because the repository can give it no files.
func (d *draft) getsPolicyCaches(s *step) bool {
	return !s.isClone && !s.isService && !d.onWindows() && (s.privileges == trust.Unprivileged || s.hasScript() || s.source.Privileged)
}

// mountPolicyCaches gives each user directories of its own, since a tool fails on files that it cannot write.
func mountPolicyCaches(d *draft, s *step) {
	user, _ := d.userOf(s)
	for _, written := range d.policy().Cache.Paths {
		dir, home := written, d.homeOf(s)
		if rest, inHome := strings.CutPrefix(written, "~/"); inHome {
			dir = onlyIf(home != "", path.Join(home, rest))
		}
		// A mount may lie in a temp volume, such as one at /go. In any other it would hide files.
		m, found := s.mountOf(dir)
		if dir != "" && (!found || d.isInTemp(dir, m)) {
			s.mount(corev1.VolumeMount{Name: plan.CacheVolume, SubPath: cacheDir("path", written, spellID(user)), MountPath: dir})
		}
	}
}

// homeOf gives the step's HOME, or "" where only its image knows. It takes an image's own user for root.
func (d *draft) homeOf(s *step) string {
	user, nonRoot := d.userOf(s)
	home := cmp.Or(
		s.source.Environment["HOME"].Text, d.Pipeline.Environment["HOME"], d.Config.Runner.Environ["HOME"],
		onlyIf(d.restricted(), nonRootHome), onlyIf(spellID(user) == "" && !nonRoot, "/root"),
	)
	return onlyIf(path.IsAbs(home), path.Clean(home))
}

const homeDirsVolume = "home-dirs"

// keepParentsWritable covers the directories above the caches of a step that is not root, such as
// ~/.cache. The runtime would make them for root alone, and other tools need them too. In an empty
// volume the kubelet makes them first, if they are named as a subPath. In a home, they get such a volume.
func keepParentsWritable(d *draft, s *step) {
	if user, nonRoot := d.userOf(s); spellID(user) == "" && !nonRoot {
		return
	}
	var parents []string
	for _, m := range s.container.VolumeMounts {
		for dir := path.Dir(absolute(m.MountPath)); m.Name == plan.CacheVolume && !m.ReadOnly && dir != "/"; dir = path.Dir(dir) {
			parents = append(parents, dir)
		}
	}
	for _, dir := range distinct(parents) {
		switch m, found := s.mountOf(dir); {
		case found && d.isInTemp(dir, m):
			s.nameEarly(m.Name, path.Join(m.SubPath, strings.TrimPrefix(dir, absolute(m.MountPath)+"/")))
		case !found && d.homeOf(s) != "" && isBelow(dir, d.homeOf(s)):
			if !d.isEmptyVolume(homeDirsVolume) {
				d.addVolume(homeDirsVolume, emptyDir())
			}
			s.mount(corev1.VolumeMount{Name: homeDirsVolume, SubPath: cacheDir(strconv.Itoa(s.Number), dir), MountPath: dir})
		}
	}
}

// nameEarly has the kubelet make a directory of a volume, with the volume's own mode, before those of later mounts.
func (s *step) nameEarly(volume, dir string) {
	at := earlyDirsRoot + "cache-" + strconv.Itoa(len(s.container.VolumeMounts))
	s.mount(corev1.VolumeMount{Name: volume, SubPath: dir, MountPath: at, ReadOnly: true})
}

// mountOf gives the innermost of a step's mounts that has a directory.
func (s *step) mountOf(dir string) (mount corev1.VolumeMount, found bool) {
	for _, m := range s.container.VolumeMounts {
		if (absolute(m.MountPath) == dir || isBelow(dir, m.MountPath)) && (!found || isBelow(m.MountPath, mount.MountPath)) {
			mount, found = m, true
		}
	}
	return mount, found
}

func (d *draft) isInTemp(dir string, m corev1.VolumeMount) bool {
	return isBelow(dir, m.MountPath) && m.Name != workspaceVolume && d.isEmptyVolume(m.Name)
}

func (d *draft) isEmptyVolume(name string) bool {
	return slices.ContainsFunc(d.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name && v.EmptyDir != nil })
}

// cacheSize adds up the sizes that are written. The caches that have none share the runner's.
func cacheSize(d *draft) int64 {
	sizes := onlyIf(len(d.policy().Cache.Paths) > 0, []int64{d.policy().Cache.Size})
	for _, v := range d.caches {
		if len(v.mounted) > 0 {
			sizes = append(sizes, v.size)
		}
	}
	most := d.Config.Cache.Largest()
	var written int64
	for _, size := range sizes {
		written += min(size, most+1)
	}
	if written > most && d.Config.Cache.IsOn() {
		d.warnf("the caches' sizes add up to more than the runner allows (DRONE_CACHE_MAX_SIZE), so they share %s", quantity.FormatBytes(most))
	}
	return min(written+onlyIf(slices.Contains(sizes, 0), int64(d.Config.Cache.Size)), most)
}

// planClaim says how the finished pod would use a claim, whose root belongs to root when it is new.
// An fsGroup also changes every other volume, and marks the workspace's directories setgid. So only a pod
// that has one already, or that may not run as root, goes by that.
func planClaim(d *draft) error {
	c := d.plan.Cache
	if c == nil {
		return nil
	}
	pod := cmp.Or(d.pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	all := cmp.Or(d.controls.SecurityContext, &corev1.SecurityContext{})
	user := spellID(cmp.Or(all.RunAsUser, pod.RunAsUser))
	switch {
	case pod.FSGroup != nil, d.Config.Pod.AssignedIDs:
	case user != "" || isTrue(pod.RunAsNonRoot) || isTrue(all.RunAsNonRoot):
		c.Group = new(nonRootID)
	default:
		c.Opener = cacheOpener(d)
	}
	c.Owners, c.Unsupported = fmt.Sprintf("%s:%s", user, spellID(cmp.Or(pod.FSGroup, c.Group))), whyNoClaim(d)
	return nil
}

// cacheOpener gives the volume's root the mode of a temp volume, which the kubelet passes on to each subPath.
func cacheOpener(d *draft) *corev1.Container {
	var names []string
	for _, c := range slices.Concat(d.pod.Spec.InitContainers, d.pod.Spec.Containers) {
		names = append(names, c.Name)
	}
	opener := &corev1.Container{
		Name:            objectNames([]string{"open-cache"}, "", names)[0],
		Image:           d.Config.Images.Clone,
		ImagePullPolicy: corev1.PullIfNotPresent,
		// A shared filesystem may refuse, and is then open to all already.
		Command:         []string{"/bin/sh", "-c", "chmod 0777 " + script.CacheDir + " || true"},
		VolumeMounts:    []corev1.VolumeMount{{Name: plan.CacheVolume, MountPath: script.CacheDir}},
		Resources:       withoutExtended(d.pod.Spec.Containers[0].Resources),
		SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0)), ReadOnlyRootFilesystem: new(true)},
	}
	dropPrivileges(opener)
	return opener
}

func whyNoClaim(d *draft) string {
	hasClaim := func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil && !v.PersistentVolumeClaim.ReadOnly }
	switch {
	case d.Repo.Slug == "":
		return "a cache belongs to a repository; name it with --repo-slug OWNER/NAME"
	case d.Namespace() == "":
		return "the stage has a namespace of its own, which no claim outlasts"
	case d.onWindows():
		return "Windows pods get no claim"
	case d.pod.Spec.NodeName != "":
		return "node_name bypasses the scheduler, which places claims; use node_selector"
	case d.plan.Cache.Group != nil && slices.ContainsFunc(d.pod.Spec.Volumes, hasClaim):
		return "the pod would need an fsGroup, which changes the files of its claim volumes too; set one in pod_security_context"
	}
	return ""
}
