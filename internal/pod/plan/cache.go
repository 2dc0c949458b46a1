package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// CacheVolume is the pod's volume that has a directory for each of the stage's caches.
const CacheVolume = "runner-cache"

// SourceVolume has the claim of a pod that only gets a copy of it. No step mounts it.
const SourceVolume = "runner-cache-source"

// Cache is what a stage needs of a claim. The plan's pod has an empty directory in the claim's place.
type Cache struct {
	// Size is in bytes.
	Size int64
	// Unsupported says why this stage can have no claim, if it cannot.
	Unsupported string
	// Owners stands for the user and the group that the whole pod gets. What others have written may not be writable.
	Owners string
	// Opener lets every user write to a new claim. Where it is nil, the pod's fsGroup does: its own, or else Group.
	Opener *corev1.Container
	Group  *int64
	// Hidden has, by a step's number, the directories of its image over which a policy mounts the cache.
	Hidden map[int][]string
	// Copier, if not nil, fills the empty directory from a claim, to which this stage must not write.
	Copier *corev1.Container
	// IfCold, if not nil, is the same plan with the sizes for an empty cache.
	IfCold *Plan
}

// AwaitsCache reports whether the pod's sizes depend on whether it gets a warm cache.
func (p *Plan) AwaitsCache() bool { return p.Cache != nil && p.Cache.IfCold != nil }

// ForCache gives the plan whose sizes are final.
func (p *Plan) ForCache(isCold bool) *Plan {
	switch {
	case !p.AwaitsCache():
		return p
	case isCold:
		return p.Cache.IfCold
	}
	warm, cache := *p, *p.Cache
	warm.Cache, cache.IfCold = &cache, nil
	return &warm
}

// WithClaim gives the plan's pod with its cache on a claim, which is new if no step has had it yet.
func (p *Plan) WithClaim(name string, isNew bool) *corev1.Pod {
	pod := p.Pod.DeepCopy()
	// A source is read-only by its mount. Marked so here, the node could mount its disk that way for the next pod too.
	claim := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
	if p.Cache.Copier != nil {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: SourceVolume, VolumeSource: claim})
		pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 0, *p.Cache.Copier.DeepCopy())
	}
	for i, volume := range pod.Spec.Volumes {
		if volume.Name == CacheVolume && p.Cache.Copier == nil {
			pod.Spec.Volumes[i].VolumeSource = claim
		}
	}
	switch {
	case p.Cache.Opener == nil:
		context := cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
		context.FSGroup = cmp.Or(context.FSGroup, p.Cache.Group)
		// Otherwise the kubelet changes the group of every file, at every start.
		context.FSGroupChangePolicy = cmp.Or(context.FSGroupChangePolicy, new(corev1.FSGroupChangeOnRootMismatch))
		pod.Spec.SecurityContext = context
	case p.Cache.Copier != nil:
	// A user namespace cannot have every filesystem. The opener shows that before any step has begun.
	case isNew, !ptr.Deref(pod.Spec.HostUsers, true):
		pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 0, *p.Cache.Opener.DeepCopy())
	}
	return pod
}

// CacheClaimName names one of the claims of a cache, whose digest has 32 hexadecimal digits.
func CacheClaimName(digest string, number int) string {
	return fmt.Sprintf("drone-cache-%s-%d", digest, number)
}

var cacheClaimName = regexp.MustCompile(`^drone-cache-[0-9a-f]{32}-[0-9]+$`)

// IsCacheClaim reports whether a name has the form that the runner gives to claims.
func IsCacheClaim(name string) bool { return cacheClaimName.MatchString(name) }

// CacheClaim names the claim that has a pod's cache, or is "".
func CacheClaim(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; IsCacheVolume(volume.Name) && claim != nil && IsCacheClaim(claim.ClaimName) {
			return claim.ClaimName
		}
	}
	return ""
}

// IsCacheVolume reports whether a pod's volume of that name may be a cache's claim.
func IsCacheVolume(name string) bool { return name == CacheVolume || name == SourceVolume }

// IsLayers reports whether a mount has the layers of a Docker daemon, which bounds and repairs them itself.
func IsLayers(m corev1.VolumeMount) bool {
	return m.Name == CacheVolume && strings.HasPrefix(m.SubPath, "layers-")
}

// MountsCache reports whether a container has any part of the cache.
func MountsCache(container corev1.Container) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == CacheVolume })
}
