package kubetest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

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
	// ChecksNodeSize is one of 1.37, whose API server refuses a resize beyond the node.
	ChecksNodeSize
)

// ResizeTakes is how long a pod's status goes on showing what the kubelet made of the resize before.
const ResizeTakes = 500 * time.Millisecond

// SetResizing changes the kind of cluster.
func (c *Cluster) SetResizing(kind Resizing) { c.change(func() { c.resizing = kind }) }

// SetMemoryQuota limits the memory that pods may come to request by a resize, in bytes.
func (c *Cluster) SetMemoryQuota(bytes int64) { c.change(func() { c.memoryQuota = bytes }) }

// CreatedWith gives the memory request that a step's container was created with, which alone sets its OOM score.
func (c *Cluster) CreatedWith(step string) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.processes {
		if p.step == step {
			return p.createdWith
		}
	}
	return 0
}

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
	if err := c.admitResize(old, pod); err != nil {
		return nil, apierrors.NewForbidden(at.group(), at.name, err)
	}
	pod.Generation++
	c.resizedAt[pod.UID] = time.Now()
	time.AfterFunc(ResizeTakes, func() { c.change(func() {}) })
	return c.store(at, pod), nil
}

// admitResize lets a resize pass a full quota only if the pod counts for no more than before.
func (c *Cluster) admitResize(old, pod *corev1.Pod) error {
	if asked := memoryAsked(pod); c.resizing == ChecksNodeSize && c.nodeMemory > 0 && asked > c.nodeMemory {
		return fmt.Errorf("node didn't have enough allocatable resources: memory, requested: %d, allocatable: %d", asked, c.nodeMemory)
	}
	var used int64
	for _, other := range c.pods() {
		used += memoryOf(other)
	}
	if more := memoryOf(pod) - memoryOf(old); c.memoryQuota > 0 && more > 0 && used+more > c.memoryQuota {
		return fmt.Errorf("exceeded quota: team, requested: requests.memory=%d, used: requests.memory=%d, limited: requests.memory=%d", more, used, c.memoryQuota)
	}
	return nil
}

func memoryAsked(pod *corev1.Pod) int64 {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	return requests.Memory().Value()
}

// memoryOf is what the scheduler and a quota of Kubernetes 1.34 count. They take the highest
// figure of each container, so memory that moves between two counts twice until the kubelet has followed.
func memoryOf(pod *corev1.Pod) (total int64) {
	for i, container := range pod.Spec.Containers {
		asked := container.Resources.Requests.Memory().Value()
		if i < len(pod.Status.ContainerStatuses) && pod.Status.ContainerStatuses[i].Resources != nil {
			status := pod.Status.ContainerStatuses[i]
			if resourcehelper.IsPodResizeInfeasible(pod) {
				asked = 0
			}
			asked = max(asked, status.AllocatedResources.Memory().Value(), status.Resources.Requests.Memory().Value())
		}
		total += asked
	}
	return total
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

// allocate reports the containers' resources. The kubelet takes a resize as a whole, or keeps all of the old ones.
func (c *Cluster) allocate(pod *corev1.Pod, before corev1.PodStatus) {
	isNew, isUnseen := len(before.ContainerStatuses) == 0, time.Since(c.resizedAt[pod.UID]) < ResizeTakes
	var pending, failed *corev1.PodCondition
	if i := slices.IndexFunc(before.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodResizePending }); i >= 0 && isUnseen {
		pending = &before.Conditions[i]
	} else if !isNew && !isUnseen {
		pending = c.pendingResize(pod, before)
	}
	for i, container := range pod.Spec.Containers {
		status, actual, allocated := &pod.Status.ContainerStatuses[i], &container.Resources, container.Resources.Requests
		switch {
		case isNew:
		case isUnseen || pending != nil:
			actual, allocated = before.ContainerStatuses[i].Resources, before.ContainerStatuses[i].AllocatedResources
		case c.resizing == OldGVisor && status.State.Running != nil && !equality.Semantic.DeepEqual(actual, before.ContainerStatuses[i].Resources):
			actual = before.ContainerStatuses[i].Resources
			failed = resizeCondition(pod, corev1.PodResizeInProgress, corev1.PodReasonError, "failed to update resources: not implemented")
		}
		if p := c.processes[processKey{pod.Name, container.Name, container.Image}]; p != nil && p.createdWith == 0 {
			p.createdWith = allocated.Memory().Value()
		}
		if c.resizing != NoResize {
			status.Resources, status.AllocatedResources = actual, allocated
		}
	}
	if trouble := cmp.Or(pending, failed); trouble != nil {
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

// pendingResize says why the kubelet does not grant what a pod asks for, or is nil.
func (c *Cluster) pendingResize(pod *corev1.Pod, before corev1.PodStatus) *corev1.PodCondition {
	isGranted := func(container corev1.Container, status corev1.ContainerStatus) bool {
		return status.AllocatedResources == nil || equality.Semantic.DeepEqual(container.Resources.Requests, status.AllocatedResources)
	}
	if slices.EqualFunc(pod.Spec.Containers, before.ContainerStatuses, isGranted) {
		return nil
	}
	var others int64
	for _, other := range c.pods() {
		for _, status := range other.Status.ContainerStatuses {
			if other.UID != pod.UID {
				others += status.AllocatedResources.Memory().Value()
			}
		}
	}
	switch asked := memoryAsked(pod); {
	case c.resizing == StaticCPUs && pod.Status.QOSClass == corev1.PodQOSGuaranteed:
		return resizeCondition(pod, corev1.PodResizePending, corev1.PodReasonInfeasible, `Resize is infeasible for Guaranteed Pods alongside CPU Manager policy "static"`)
	case c.nodeMemory > 0 && asked > c.nodeMemory:
		return resizeCondition(pod, corev1.PodResizePending, corev1.PodReasonInfeasible,
			fmt.Sprintf("Node didn't have enough capacity: memory, requested: %d, capacity: %d", asked, c.nodeMemory))
	case c.nodeMemory > 0 && asked+others > c.nodeMemory:
		return resizeCondition(pod, corev1.PodResizePending, corev1.PodReasonDeferred,
			fmt.Sprintf("Node didn't have enough resource: memory, requested: %d, used: %d, capacity: %d", asked, others, c.nodeMemory))
	}
	return nil
}

func resizeCondition(pod *corev1.Pod, kind corev1.PodConditionType, reason, message string) *corev1.PodCondition {
	return &corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message, ObservedGeneration: pod.Generation}
}
