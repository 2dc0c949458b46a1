package doctor

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
)

var cachePermission = permission{"persistentvolumeclaims", []string{"get", "list", "create", "update", "delete"}, warning, "every cache is cold", "rbac.cache"}

func (c checkup) checkCache(ctx context.Context, pool *cache.Pool) {
	settings := c.settings.Cache
	if !settings.IsOn() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	class, err := pool.StorageClass(ctx)
	checkStorageClass(c.report, settings.StorageClass, class, err)
	for _, namespace := range c.settings.NamedNamespaces() {
		subject, size := "cache in "+namespace, quantity.FormatBytes(int64(settings.Size))
		if err := pool.Try(ctx, namespace); err != nil {
			c.add(warning, subject, fmt.Sprintf("a new claim of %s is refused: %v.", size, err), "Builds that have no claim yet run cold.")
			continue
		}
		c.add(ok, subject, fmt.Sprintf("a claim of %s would be admitted; all of them together can take %s",
			size, quantity.FormatBytes(settings.MaxBytes()*int64(settings.MaxClaims))))
	}
}

func checkStorageClass(r *report, name string, class *storagev1.StorageClass, err error) {
	subject := "storage class " + name
	switch {
	case apierrors.IsNotFound(err):
		r.add(warning, subject, "it does not exist, so every cache is cold, and builds wait for DRONE_CACHE_WAIT first.",
			"Set DRONE_CACHE_STORAGE_CLASS to one that \"kubectl get storageclasses\" lists.")
	case apierrors.IsForbidden(err):
		r.add(unchecked, subject, "the runner may not get storageclasses, and needs no such permission; run doctor with your own kubeconfig to check it")
	case err != nil:
		r.add(unchecked, subject, err.Error())
	case ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete) != corev1.PersistentVolumeReclaimDelete:
		r.add(warning, subject, "it keeps a volume whose claim is deleted, so caches that expire or fill up are paid for without end.",
			"Use a class with reclaimPolicy: Delete.")
	case ptr.Deref(class.VolumeBindingMode, storagev1.VolumeBindingImmediate) != storagev1.VolumeBindingWaitForFirstConsumer:
		r.add(warning, subject, "it makes a volume before the pod has a node, perhaps in a zone where the build cannot run.",
			"Use a class with volumeBindingMode: WaitForFirstConsumer, unless its volumes reach every node.")
	default:
		r.add(ok, subject, "makes a volume where its first pod runs, and deletes it with its claim")
	}
}
