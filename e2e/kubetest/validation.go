package kubetest

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func conflict(at address) error {
	return apierrors.NewConflict(at.group(), at.name, errors.New("the object has been modified"))
}

// invalid gives nil where there is no fault.
func invalid(at address, faults field.ErrorList) error {
	if len(faults) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Kind: at.resource}, at.name, faults)
}

// validate checks a ConfigMap, and what an update changes of a pod. Old is nil for a new object.
func validate(at address, old, o object) error {
	switch o := o.(type) {
	case *corev1.ConfigMap:
		return invalid(at, configMapFaults(o))
	case *corev1.Pod:
		if old, updated := old.(*corev1.Pod); updated && !sameResources(old, o) {
			return invalid(at, field.ErrorList{field.Forbidden(field.NewPath("spec"), "pod updates may not change a container's resources")})
		}
	}
	return nil
}

func sameResources(old, pod *corev1.Pod) bool {
	for i, container := range old.Spec.Containers {
		if i >= len(pod.Spec.Containers) || !equality.Semantic.DeepEqual(container.Resources, pod.Spec.Containers[i].Resources) {
			return false
		}
	}
	return true
}

func configMapFaults(o *corev1.ConfigMap) field.ErrorList {
	faults := apivalidation.ValidateObjectMeta(&o.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	size, path, seen := 0, field.NewPath("data"), map[string]bool{}
	check := func(key string, length int) {
		for _, why := range validation.IsConfigMapKey(key) {
			faults = append(faults, field.Invalid(path.Key(key), key, why))
		}
		if seen[key] {
			faults = append(faults, field.Duplicate(path.Key(key), key))
		}
		size, seen[key] = size+length, true
	}
	for key, value := range o.Data {
		check(key, len(value))
	}
	for key, value := range o.BinaryData {
		check(key, len(value))
	}
	if size > corev1.MaxSecretSize {
		faults = append(faults, field.TooLong(path, "", corev1.MaxSecretSize))
	}
	return faults
}
