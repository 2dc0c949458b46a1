package failure

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Shortage is what a node lacked when it evicted a pod.
type Shortage struct {
	// Resource is empty unless the pod was evicted under node pressure.
	Resource quantity.Resource
	// Using has the memory of each container that was above its request, by its name.
	Using map[string]int64
	// HasMemoryVolume means that the pod can hold files in memory, which outlive the step that wrote them.
	HasMemoryVolume bool
}

// ReachesBeyond reports whether the pod may have held too much memory outside its steps: in a volume, or in another container.
func (s Shortage) ReachesBeyond(isStep func(container string) bool) bool {
	for container := range s.Using {
		if !isStep(container) {
			return true
		}
	}
	return s.HasMemoryVolume
}

var memoryInWords = regexp.MustCompile(`Container (\S+) was using (\S+), request is \S+, has larger consumption of memory`)

// Shortage reads the kubelet's words.
func (p Pod) Shortage() Shortage {
	words := p.Status.Message + " " + p.disruption().Message
	var short Shortage
	for _, r := range []quantity.Resource{quantity.Memory, quantity.Storage} {
		if strings.Contains(words, "low on resource: "+string(r)) {
			short = Shortage{Resource: r, Using: map[string]int64{}}
		}
	}
	if short.Resource != quantity.Memory {
		return short
	}
	short.HasMemoryVolume = slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool {
		return v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumMemory
	})
	for _, match := range memoryInWords.FindAllStringSubmatch(words, -1) {
		if using, err := resource.ParseQuantity(match[2]); err == nil {
			short.Using[match[1]] = using.Value()
		}
	}
	return short
}
