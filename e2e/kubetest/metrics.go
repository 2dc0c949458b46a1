package kubetest

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// ScrapeEvery is how often the metrics server reads the node.
const ScrapeEvery = 15 * time.Second

// minMeasuredAge is the age from which one scrape gives a container's figures.
const minMeasuredAge = 10 * time.Second

// Usage gives a step's CPU and memory at a moment. It runs under the cluster's lock.
type Usage func(step string, at time.Time) corev1.ResourceList

// SetMetrics installs metrics.k8s.io, which a new cluster lacks. Nil removes it.
func (c *Cluster) SetMetrics(usage Usage) { c.change(func() { c.usage = usage }) }

type podMetricsList struct {
	metav1.TypeMeta `json:",inline"`
	Items           []podMetrics `json:"items"`
}

type podMetrics struct {
	Metadata   metav1.ObjectMeta  `json:"metadata"`
	Timestamp  metav1.Time        `json:"timestamp"`
	Window     metav1.Duration    `json:"window"`
	Containers []containerMetrics `json:"containers"`
}

type containerMetrics struct {
	Name  string              `json:"name"`
	Usage corev1.ResourceList `json:"usage"`
}

// idle is the use of a placeholder, or of a shell that waits for its turn.
var idle = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1200n"), corev1.ResourceMemory: resource.MustParse("400Ki")}

// metrics answers from the last scrape, so it may have the figures of a container that has ended or been swapped since.
// A pod is left out while any of its containers is too new to have a rate of CPU.
func (c *Cluster) metrics(namespace string, selector labels.Selector) (podMetricsList, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	list := podMetricsList{TypeMeta: metav1.TypeMeta{APIVersion: "metrics.k8s.io/v1beta1", Kind: "PodMetricsList"}}
	if c.usage == nil {
		return list, errNoRoute
	}
	scraped := time.Now().Truncate(ScrapeEvery)
	for _, o := range c.list(address{resource: "pods", namespace: namespace}, selector) {
		item := podMetrics{
			Metadata:  metav1.ObjectMeta{Name: o.GetName(), Namespace: o.GetNamespace(), Labels: o.GetLabels()},
			Timestamp: metav1.NewTime(scraped), Window: metav1.Duration{Duration: ScrapeEvery},
		}
		hasNew := false
		for _, container := range o.(*corev1.Pod).Spec.Containers {
			switch p := c.processAt(o.GetName(), container.Name, scraped); {
			case p == nil:
			case scraped.Sub(p.startedAt) < minMeasuredAge:
				hasNew = true
			case p.begun && !p.begunAt.After(scraped):
				item.Containers = append(item.Containers, containerMetrics{container.Name, c.usage(stepOf(container), scraped)})
			default:
				item.Containers = append(item.Containers, containerMetrics{container.Name, idle})
			}
		}
		if len(item.Containers) > 0 && !hasNew {
			list.Items = append(list.Items, item)
		}
	}
	return list, nil
}

// processAt gives what ran in a container at a moment, if anything did.
func (c *Cluster) processAt(pod, container string, at time.Time) (latest *process) {
	for key, p := range c.processes {
		if key.pod == pod && key.container == container && !p.startedAt.After(at) && (latest == nil || p.id > latest.id) {
			latest = p
		}
	}
	if latest != nil && latest.ended && !latest.endedAt.After(at) {
		return nil
	}
	return latest
}
