package kubetest

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// claims is how the cluster deals with the claims of caches.
type claims struct {
	hang, driverMissing, atAttachLimit bool
	volume                             Volume
}

// Volume is what a claim gets, in bytes.
type Volume struct {
	// Capacity is what the provisioner reports. With none, that is what the claim asks for.
	Capacity int64
	// Filesystem and Used are what a step sees. With no size, the launcher reports neither.
	Filesystem, Used int64
}

// SetVolume describes the volume of every claim.
func (c *Cluster) SetVolume(volume Volume) { c.change(func() { c.claims.volume = volume }) }

// HangClaims keeps every pod that has a cache's claim from starting, as a mount that never ends does.
func (c *Cluster) HangClaims() { c.change(func() { c.claims.hang = true }) }

// SetDriverMissing takes the labels of its volume driver from the node, which a new one lacks at first, or gives them back.
func (c *Cluster) SetDriverMissing(missing bool) {
	c.change(func() { c.claims.driverMissing = missing })
}

// ReachAttachLimit has the kubelet refuse every pod that has a cache's claim.
func (c *Cluster) ReachAttachLimit() { c.change(func() { c.claims.atAttachLimit = true }) }

func (c *Cluster) isTiedDown(pod *corev1.Pod) bool {
	return c.claims.driverMissing && plan.CacheClaim(pod) != ""
}

// attach gives the pod's claim a volume, unless the kubelet refuses the pod.
func (c *Cluster) attach(pod *corev1.Pod) (admitted bool) {
	at := address{"persistentvolumeclaims", pod.Namespace, plan.CacheClaim(pod)}
	claim, exists := c.objects[at].(*corev1.PersistentVolumeClaim)
	if !exists {
		return true
	}
	if claim.Spec.VolumeName == "" {
		claim = claim.DeepCopy()
		capacity := cmp.Or(c.claims.volume.Capacity, claim.Spec.Resources.Requests.Storage().Value())
		claim.Spec.VolumeName = "pvc-" + string(claim.UID)
		claim.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(capacity, resource.BinarySI)}
		c.store(at, claim)
	}
	if c.claims.atAttachLimit {
		pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "VolumeAttachmentLimitExceeded"
		pod.Status.Message = fmt.Sprintf("Pod was rejected: Node has reached its volume attachment limit, rejecting pod. "+
			"unmounted volumes=[%[1]s], unattached volumes=[%[1]s], failed to process volumes=[]: context deadline exceeded", plan.CacheVolume)
	}
	return !c.claims.atAttachLimit
}

// cacheNote is what the launcher adds to its closing line.
func (c *Cluster) cacheNote(pod *corev1.Pod, container corev1.Container) string {
	volume := c.claims.volume
	if volume.Filesystem == 0 || plan.CacheClaim(pod) == "" || !plan.MountsCache(container) {
		return ""
	}
	return fmt.Sprintf(" fs_block_size=1 fs_blocks=%d fs_free_blocks=%d fs_files=0 fs_free_files=0", volume.Filesystem, volume.Filesystem-volume.Used)
}
