package kubetest

import (
	"encoding/json"
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Resizing says how far the cluster goes with pods/resize.
type Resizing int

const (
	// Resizes is a cluster of Kubernetes 1.34, and the default.
	Resizes Resizing = iota
	// NoResize is one of 1.31, which has no such subresource.
	NoResize
	// StaticCPUs is one whose kubelet resizes no Guaranteed pod.
	StaticCPUs
	// StalePodStatus is one of 1.36, whose kubelet also reports the whole pod's requests, and keeps the first figure for memory.
	StalePodStatus
	// OldGVisor is one whose runtime cannot resize a container that runs.
	OldGVisor
)

// SetResizing changes the kind of cluster.
func (c *Cluster) SetResizing(kind Resizing) { c.change(func() { c.resizing = kind }) }

// errNoRoute is the answer for an API or a subresource that the server does not have.
var errNoRoute = &apierrors.StatusError{ErrStatus: metav1.Status{
	Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound,
	Message: "the server could not find the requested resource", Details: &metav1.StatusDetails{},
}}

// resize takes a strategic merge patch, of which only the containers' resources count.
func (c *Cluster) resize(at address, patch []byte) (object, error) {
	old, exists := c.objects[at].(*corev1.Pod)
	if c.resizing == NoResize {
		return nil, errNoRoute
	} else if !exists {
		return nil, apierrors.NewNotFound(at.group(), at.name)
	}
	var patched corev1.Pod
	merged, _ := json.Marshal(old) // API types always encode
	merged, err := strategicpatch.StrategicMergePatch(merged, patch, patched)
	err = errors.Join(err, json.Unmarshal(merged, &patched))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if patched.ResourceVersion != old.ResourceVersion {
		return nil, conflict(at)
	}
	if why := resizeFault(old, &patched); why != "" {
		return nil, invalid(at, field.ErrorList{field.Forbidden(field.NewPath("spec"), why)})
	}
	pod := old.DeepCopy()
	for i, container := range patched.Spec.Containers {
		pod.Spec.Containers[i].Resources = container.Resources
	}
	return c.store(at, pod), nil
}

func resizeFault(old, pod *corev1.Pod) string {
	switch {
	case old.Spec.OS != nil && old.Spec.OS.Name == corev1.Windows:
		return "windows pods cannot be resized"
	case old.Spec.Resources != nil:
		return "pods with pod-level resources cannot be resized"
	case len(pod.Spec.Containers) != len(old.Spec.Containers):
		return "containers may not be added or removed on resize"
	case qosOf(old) != qosOf(pod):
		return "Pod QOS Class may not change as a result of resizing"
	}
	for i, container := range pod.Spec.Containers {
		was, now := old.Spec.Containers[i].Resources, container.Resources
		if container.Name != old.Spec.Containers[i].Name {
			return "containers may not be renamed or reordered on resize"
		}
		if len(now.Requests) < len(was.Requests) || len(now.Limits) < len(was.Limits) {
			return "resource requests and limits cannot be removed"
		}
		for name, request := range now.Requests {
			if limit, limited := now.Limits[name]; limited && request.Cmp(limit) > 0 {
				return "a request must be less than or equal to its limit"
			}
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory && !equality.Semantic.DeepEqual(request, was.Requests[name]) {
				return "only cpu and memory resources are mutable"
			}
		}
	}
	return ""
}

func qosOf(pod *corev1.Pod) corev1.PodQOSClass {
	some, guaranteed := false, true
	for _, container := range pod.Spec.Containers {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := container.Resources.Requests[name], container.Resources.Limits[name]
			some, guaranteed = some || !request.IsZero() || !limit.IsZero(), guaranteed && !limit.IsZero() && request.Equal(limit)
		}
	}
	switch {
	case !some:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}

// allocate reports the containers' resources, which are the old ones if the kubelet cannot resize the pod.
func (c *Cluster) allocate(pod *corev1.Pod, before corev1.PodStatus) {
	var trouble *corev1.PodCondition
	for i, container := range pod.Spec.Containers {
		status, actual := &pod.Status.ContainerStatuses[i], &container.Resources
		if len(before.ContainerStatuses) > 0 && !equality.Semantic.DeepEqual(actual, before.ContainerStatuses[i].Resources) {
			if why := c.resizeTrouble(pod, status); why != nil {
				actual, trouble = before.ContainerStatuses[i].Resources, why
			}
		}
		if c.resizing != NoResize {
			status.Resources, status.AllocatedResources = actual, actual.Requests
		}
	}
	if trouble != nil {
		pod.Status.Conditions = append(pod.Status.Conditions, *trouble)
	}
	if c.resizing == StalePodStatus {
		pod.Status.AllocatedResources = resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		pod.Status.Resources = &corev1.ResourceRequirements{Requests: pod.Status.AllocatedResources.DeepCopy()}
		if before.Resources != nil {
			pod.Status.Resources.Requests[corev1.ResourceMemory] = *before.Resources.Requests.Memory()
		}
	}
}

func (c *Cluster) resizeTrouble(pod *corev1.Pod, container *corev1.ContainerStatus) *corev1.PodCondition {
	switch {
	case c.resizing == StaticCPUs && pod.Status.QOSClass == corev1.PodQOSGuaranteed:
		return &corev1.PodCondition{
			Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible,
			Message: `Resize is infeasible for Guaranteed Pods alongside CPU Manager policy "static"`,
		}
	case c.resizing == OldGVisor && container.State.Running != nil:
		return &corev1.PodCondition{
			Type: corev1.PodResizeInProgress, Status: corev1.ConditionTrue, Reason: corev1.PodReasonError,
			Message: "failed to update resources: not implemented",
		}
	}
	return nil
}
