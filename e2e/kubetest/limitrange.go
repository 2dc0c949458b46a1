package kubetest

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// SetDefaultLimit stands for a LimitRange that no client sees. It gives a memory limit to each container that has none.
func (c *Cluster) SetDefaultLimit(bytes int64) { c.change(func() { c.defaultLimit = bytes }) }

func (c *Cluster) applyDefaultLimit(at address, o object) error {
	pod, isPod := o.(*corev1.Pod)
	if !isPod || c.defaultLimit == 0 {
		return nil
	}
	var faults field.ErrorList
	for i := range pod.Spec.Containers {
		sizes := &pod.Spec.Containers[i].Resources
		if sizes.Limits == nil {
			sizes.Limits = corev1.ResourceList{}
		}
		if sizes.Limits.Memory().IsZero() {
			sizes.Limits[corev1.ResourceMemory] = *resource.NewQuantity(c.defaultLimit, resource.BinarySI)
		}
		if request, limit := sizes.Requests.Memory(), sizes.Limits.Memory(); request.Cmp(*limit) > 0 {
			path := field.NewPath("spec", "containers").Index(i).Child("resources", "requests")
			faults = append(faults, field.Invalid(path, request.String(), "must be less than or equal to memory limit of "+limit.String()))
		}
	}
	return invalid(at, faults)
}
