package engine

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Held is what the pod has reserved on its node so far, or until its end. A runner
// that took the pod over counts the time before at the size that it found.
func (p *Pod) Held() quantity.OverTime { return p.watcher.view().held.until(time.Now()) }

// reservation adds up what a pod holds over time.
type reservation struct {
	// The pod has held size since a moment, which is zero until it has a node, and earlier before that.
	size    quantity.Amounts
	since   time.Time
	earlier quantity.OverTime
	ended   bool
}

func (r reservation) until(now time.Time) quantity.OverTime {
	if r.since.IsZero() {
		return r.earlier
	}
	return r.earlier.Plus(r.size.For(max(now.Sub(r.since), 0)))
}

// observe counts a resize as done once the containers' statuses show it. The status of the
// whole pod is no guide: a kubelet of Kubernetes 1.36 keeps the first figure for memory there.
func (r *reservation) observe(pod *corev1.Pod, first bool, now time.Time) {
	if r.ended || pod.Spec.NodeName == "" {
		return
	}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
	r.earlier, r.since = r.until(now), now
	r.size = quantity.Amounts{CPU: requests.Cpu().MilliValue(), Memory: requests.Memory().Value()}
	for _, condition := range pod.Status.Conditions {
		if first && condition.Type == corev1.PodScheduled && !condition.LastTransitionTime.IsZero() {
			r.since = condition.LastTransitionTime.Time
		}
	}
}

func (r *reservation) end(now time.Time) { *r = reservation{earlier: r.until(now), ended: true} }
