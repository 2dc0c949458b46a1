package compiler

import (
	"cmp"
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

// newCacheVolumes looks at all declared steps, also those that will not run, so that every build of a pipeline gets the same size and directories.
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
				v.users, v.mounted[absolute(m.SubPath)] = distinct(append(v.users, formatID(s.User))), true
			}
		}
	}
	return volumes
}

// mountedParents returns the directories that hold a mount's sub_path and that some step mounts too, the outermost first.
func (v *cacheVolume) mountedParents(m pipeline.Mount) (dirs []string) {
	for dir := absolute(m.SubPath); dir != "/"; {
		dir = path.Dir(dir)
		if v.mounted[dir] {
			dirs = slices.Insert(dirs, 0, dir)
		}
	}
	return dirs
}

// hasStableSubPath is true of a mount of a cache whose sub_path no step can replace.
func (c cacheVolumes) hasStableSubPath(m pipeline.Mount) bool {
	return c[m.Name] != nil && len(c[m.Name].mountedParents(m)) == 0
}

// mount gives a step one of its own mounts. A volume whose steps get other users starts afresh, as they could not write to it.
func (v *cacheVolume) mount(s *step, m pipeline.Mount) {
	root := cacheDir("volume", m.Name, v.users...)
	// Only the last element of a subPath is made writable, so each parent is named before its child.
	for _, dir := range v.mountedParents(m) {
		s.precreateDir(plan.CacheVolume, path.Join(root, dir))
	}
	s.mount(corev1.VolumeMount{Name: plan.CacheVolume, SubPath: path.Join(root, m.SubPath), MountPath: m.Path})
}

func cacheDir(kind, name string, users ...string) string {
	return kind + "-" + digest(name+"\x00"+strings.Join(users, ","))
}

// formatID returns "" for an unset ID and for root, since most images run as root anyway.
func formatID(id *int64) string {
	return onlyIf(ptr.Deref(id, 0) != 0, strconv.FormatInt(ptr.Deref(id, 0), 10))
}

// emptyCacheDir is mounted so that the launcher can measure the cache's filesystem. Mounting the volume's root
// would be slow with SELinux, where the runtime relabels every file of a mount each time it makes a container.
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

// getsPolicyCaches leaves out the plugins that start Docker: they get their privileges only because the repository cannot give them files.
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
			s.mount(corev1.VolumeMount{Name: plan.CacheVolume, SubPath: cacheDir("path", written, formatID(user)), MountPath: dir})
		}
	}
}

// homeOf returns the step's HOME, or "" where only its image knows. It takes an image's own user for root.
func (d *draft) homeOf(s *step) string {
	user, nonRoot := d.userOf(s)
	home := cmp.Or(
		s.source.Environment["HOME"].Text, d.Pipeline.Environment["HOME"], d.Config.Runner.Environ["HOME"],
		onlyIf(d.restricted(), nonRootHome), onlyIf(formatID(user) == "" && !nonRoot, "/root"),
	)
	return onlyIf(path.IsAbs(home), path.Clean(home))
}

const homeDirsVolume = "home-dirs"

// keepParentsWritable covers the directories above the caches of a step that is not root, such as
// ~/.cache. The runtime would make them for root alone, and other tools need them too. In an empty
// volume the kubelet makes them first, if they are named as a subPath. In a home, they get such a volume.
func keepParentsWritable(d *draft, s *step) {
	if user, nonRoot := d.userOf(s); formatID(user) == "" && !nonRoot {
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
			s.precreateDir(m.Name, path.Join(m.SubPath, strings.TrimPrefix(dir, absolute(m.MountPath)+"/")))
		case !found && d.homeOf(s) != "" && isBelow(dir, d.homeOf(s)):
			if !d.isEmptyVolume(homeDirsVolume) {
				d.addVolume(homeDirsVolume, emptyDir())
			}
			s.mount(corev1.VolumeMount{Name: homeDirsVolume, SubPath: cacheDir(strconv.Itoa(s.Number), dir), MountPath: dir})
		}
	}
}

// precreateDir has the kubelet make a directory of a volume, with the volume's own mode, before those of later mounts.
func (s *step) precreateDir(volume, dir string) {
	at := precreatedDirsRoot + "cache-" + strconv.Itoa(len(s.container.VolumeMounts))
	s.mount(corev1.VolumeMount{Name: volume, SubPath: dir, MountPath: at, ReadOnly: true})
}

// mountOf returns the innermost of a step's mounts that has a directory.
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
