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

// A script's launcher gets one of these, to measure the cache's filesystem. Mounting the volume's root would
// be slow with SELinux, where the runtime relabels every file of a mount each time it makes a container.
const linkedCacheDir, emptyCacheDir = "linked", "empty"

// mountCaches adds the caches of tools and of the policy to those that the steps mount themselves.
func mountCaches(d *draft) error {
	mountsCache := func(s *step) bool { return plan.MountsCache(s.container) }
	if !d.keepsDefaultCaches() && len(d.policy().Cache.Paths) == 0 && !slices.ContainsFunc(d.steps, mountsCache) {
		return nil
	}
	pod, err := previewPod(d)
	if err != nil {
		return err
	}
	cache := &plan.Cache{Hidden: map[int][]string{}}
	for _, s := range d.steps {
		volumes := d.volumesOf(s, pod)
		links, hidden := addUnaskedCaches(d, s, volumes)
		cache.Hidden[s.Number] = hidden
		keepParentsWritable(d, s)
		if s.Token != "" && (len(links) > 0 || mountsCache(s)) {
			tellLauncher(s, script.Caches{Links: links, Volumes: volumes.foreign})
		}
	}
	if slices.ContainsFunc(d.steps, mountsCache) {
		d.addVolume(plan.CacheVolume, emptyDir())
		d.plan.Cache, cache.Size = cache, cacheSize(d)
	}
	return nil
}

func tellLauncher(s *step, caches script.Caches) {
	for _, m := range s.container.VolumeMounts {
		if m.Name == plan.CacheVolume && !m.ReadOnly && !plan.IsLayers(m) {
			caches.Mounts = append(caches.Mounts, absolute(m.MountPath))
		}
	}
	for _, variable := range caches.Variables() {
		s.container.Env = append(s.container.Env, corev1.EnvVar{Name: variable.Name, Value: escape(variable.Value)})
	}
	own := corev1.VolumeMount{Name: plan.CacheVolume, SubPath: linkedCacheDir, MountPath: script.CacheDir}
	if len(caches.Links) == 0 {
		own.SubPath, own.ReadOnly = emptyCacheDir, true
	}
	s.mount(own)
}

// isNonRoot is false where only the step's image knows.
func (d *draft) isNonRoot(s *step) bool {
	user, nonRoot := d.userOf(s)
	return formatID(user) != "" || nonRoot
}

// homeOf returns the step's HOME, or "" where only its image knows. It takes an image's own user for root.
func (d *draft) homeOf(s *step) string {
	home := cmp.Or(
		s.source.Environment["HOME"].Text, d.Pipeline.Environment["HOME"], d.Config.Runner.Environ["HOME"],
		onlyIf(d.restricted(), nonRootHome), onlyIf(!d.isNonRoot(s), "/root"),
	)
	return onlyIf(path.IsAbs(home), path.Clean(home))
}

const homeDirsVolume = "home-dirs"

// keepParentsWritable covers the directories above the caches of a step that is not root, such as
// ~/.cache. The runtime would make them for root alone, and other tools need them too. In an empty
// volume the kubelet makes them first, if they are named as a subPath. In a home, they get such a volume.
func keepParentsWritable(d *draft, s *step) {
	if !d.isNonRoot(s) {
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
