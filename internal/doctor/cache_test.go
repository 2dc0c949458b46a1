package doctor

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestAStorageClassThatSuitsNoCacheIsNamed(t *testing.T) {
	check := func(class storagev1.StorageClass, err error) string {
		return printed(func(r *report) { checkStorageClass(r, "fast", &class, err) })
	}
	class, resource := storagev1.StorageClass{}, storagev1.Resource("storageclasses")
	expect(t, check(class, apierrors.NewNotFound(resource, "fast")), warning, "does not exist")
	expect(t, check(class, apierrors.NewForbidden(resource, "fast", errors.New("no"))), unchecked, "your own kubeconfig")
	expect(t, check(class, nil), warning, "WaitForFirstConsumer")
	class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
	expect(t, check(class, nil), ok)
	class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
	expect(t, check(class, nil), warning, "reclaimPolicy: Delete")
}
