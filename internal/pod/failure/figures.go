package failure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// The figures come from the pod itself, so they include what admission added.

func requestsOf(c *corev1.Container) corev1.ResourceList { return c.Resources.Requests }
func limitsOf(c *corev1.Container) corev1.ResourceList   { return c.Resources.Limits }

// amount is in millicores for CPU, and in bytes or pieces for the rest.
func amount(list corev1.ResourceList, name corev1.ResourceName) int64 {
	value := list[name]
	if name == corev1.ResourceCPU {
		return value.MilliValue()
	}
	return value.Value()
}

func format(name corev1.ResourceName, n int64) string {
	switch name {
	case corev1.ResourceCPU:
		return quantity.FormatCPU(n)
	case corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		return quantity.FormatBytes(n)
	}
	return quantity.FormatExtended(string(name), n)
}

func (p Pod) sum(name corev1.ResourceName, of func(*corev1.Container) corev1.ResourceList) (total int64) {
	for i := range p.Spec.Containers {
		total += amount(of(&p.Spec.Containers[i]), name)
	}
	return total
}

// requested gives the start of "5MiB of disk", or of "no disk".
func (p Pod) requested(name corev1.ResourceName) string {
	if total := p.sum(name, requestsOf); total > 0 {
		return format(name, total) + " of"
	}
	return "no"
}

// total lists what the pod requests, as in "cpu 1500m, memory 3GiB".
func (p Pod) total() string {
	var parts []string
	for _, name := range p.resourceNames() {
		if total := p.sum(name, requestsOf); total > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", name, format(name, total)))
		}
	}
	return strings.Join(parts, ", ")
}

func (p Pod) resourceNames() []corev1.ResourceName {
	names := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
	for i := range p.Spec.Containers {
		for name := range p.Spec.Containers[i].Resources.Requests {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names[3:])
	return names
}

// largest lists the steps that request the most of one resource.
func (p Pod) largest(name corev1.ResourceName) string {
	containers := slices.Clone(p.Spec.Containers)
	slices.SortStableFunc(containers, func(a, b corev1.Container) int {
		return cmp.Compare(amount(b.Resources.Requests, name), amount(a.Resources.Requests, name))
	})
	var parts []string
	for _, container := range containers[:min(3, len(containers))] {
		parts = append(parts, fmt.Sprintf("%q %s", shorten(p.stepName(container.Name), 24), format(name, amount(container.Resources.Requests, name))))
	}
	return strings.Join(parts, ", ")
}

func (p Pod) stepName(container string) string {
	if step := p.stepOf(container); step != nil {
		return step.Name
	}
	return container
}

func (p Pod) container(name string) *corev1.Container {
	for i := range p.Spec.Containers {
		if p.Spec.Containers[i].Name == name {
			return &p.Spec.Containers[i]
		}
	}
	return &corev1.Container{}
}

func (p Pod) largerVolume(name string) string {
	for _, volume := range p.Spec.Volumes {
		if volume.Name == name && volume.EmptyDir != nil && volume.EmptyDir.SizeLimit != nil {
			return quantity.FormatBytes(need.LimitAfterKill(volume.EmptyDir.SizeLimit.Value()))
		}
	}
	return "1GiB"
}
