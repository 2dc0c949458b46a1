package failure

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// SchedulerWords gives the scheduler's reason for not placing the pod, if it has one.
func (p Pod) SchedulerWords() string {
	mark := p.condition(corev1.PodScheduled)
	if p.Spec.NodeName != "" || mark.Status != corev1.ConditionFalse {
		return ""
	}
	// What follows says only that the scheduler's other plugins could not help.
	words := mark.Message
	for _, rest := range []string{" no new claims to deallocate", " preemption:"} {
		words, _, _ = strings.Cut(words, rest)
	}
	return strings.TrimRight(words, "., ")
}

var nodeCount = regexp.MustCompile(`^\d+ `)

// SchedulerReasons stays the same while only the counts of nodes in the SchedulerWords change, and with them their order.
func (p Pod) SchedulerReasons() string {
	words := p.SchedulerWords()
	if _, list, found := strings.Cut(words, " nodes are available: "); found {
		words = list
	}
	reasons := strings.Split(words, ", ")
	for i, reason := range reasons {
		reasons[i] = nodeCount.ReplaceAllString(reason, "")
	}
	slices.Sort(reasons)
	return strings.Join(reasons, ", ")
}

// Each try at a sandbox has a new ID, which would make the same wait look like another.
var noiseInEvents = regexp.MustCompile(` "[0-9a-f]{64}"|rpc error: code = \w+ desc = |\(combined from similar events\): `)

// Wait says what a pod that has started no container waits for. Event is its
// latest warning or pull, where events may be read.
func (p Pod) Wait(event string) string {
	switch {
	case p.SchedulerWords() != "":
		return "waiting for a node: " + p.SchedulerWords()
	case p.Spec.NodeName == "":
		return "waiting for the scheduler"
	case len(p.Status.ContainerStatuses) == 0:
		return fmt.Sprintf("waiting for node %s to take the pod", p.Spec.NodeName)
	case event != "":
		return fmt.Sprintf("waiting on node %s: %s", p.Spec.NodeName, noiseInEvents.ReplaceAllString(event, ""))
	}
	wait := fmt.Sprintf("waiting on node %s for image %s", p.Spec.NodeName, strings.Join(p.images(), ", "))
	if volumes := p.outsideVolumes(); len(volumes) > 0 {
		wait += ", or for " + describe(volumes)
	}
	if p.NoEvents && p.isConfined() {
		wait += ", or for a user namespace, which needs " + NodeRequirements
	}
	return wait
}

func (p Pod) images() (images []string) {
	for _, container := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if !slices.Contains(images, container.Image) {
			images = append(images, container.Image)
		}
	}
	return images
}

// Slow explains a pod that has started no container within limit.
func (p Pod) Slow(event string, limit time.Duration) *Failure {
	words := p.SchedulerWords()
	cause := sentence("the pod did not start within %s, %s", limit, p.Wait(event))
	volumeCure := p.volumeCure(words + event)
	switch {
	case len(p.outsideVolumes()) == 0:
	case p.lacksVolume(words), containsAny(event, "mountvolume", "attachvolume", "mount volumes"):
		return New(VolumeMissing, cause, volumeCure)
	case event == "" && len(p.Status.ContainerStatuses) > 0: // without events, a slow pull looks the same
		return New(VolumeMissing, cause, volumeCure+" "+startTimeoutCure)
	}
	if p.Spec.NodeName == "" {
		return p.unplaced(limit)
	}
	if p.NoEvents && p.isConfined() && len(p.Status.ContainerStatuses) > 0 {
		return p.cannotConfine(fmt.Sprintf("the pod did not start on node %s within %s: the node cannot make one, or a pull is slow. The runner could tell which with the permission to watch events", p.Spec.NodeName, limit), nodeCure)
	}
	return New(StartTimeout, cause, startTimeoutCure)
}

func (p Pod) unplaced(limit time.Duration) *Failure {
	words, lacks := cmp.Or(p.SchedulerWords(), "the scheduler has not looked at it"), p.Fit().Lacks
	if len(lacks) > 0 && len(insufficient(words)) == 0 {
		words += ". The autoscaler has no node that is large enough"
	}
	var scarce Scarce
	if slices.Contains(lacks, quantity.Memory) {
		scarce.Resource = quantity.Memory
	} else if len(lacks) > 0 {
		scarce.Resource = lacks[0]
	}
	cause := sentence("no node took the pod within %s: %s", limit, words)
	if limit == 0 {
		cause = sentence("no node takes the pod: %s", words)
	}
	fault := New(Unschedulable, cause, p.schedulingCure(words, corev1.ResourceName(scarce.Resource)))
	fault.Scarce = scarce
	return fault
}

// schedulingCure looks for an extended resource unless another is known to be scarce.
func (p Pod) schedulingCure(words string, scarce corev1.ResourceName) string {
	for _, name := range p.resourceNames() {
		if scarce == "" && strings.Contains(words, "Insufficient "+string(name)) {
			scarce = name
		}
	}
	cure := "Lower resources.requests."
	if scarce == "" {
		scarce, cure = corev1.ResourceCPU, "Check node_selector, platform and tolerations."
	}
	return fmt.Sprintf("The pod asks for %s in total; most %s for %s. %s", p.total(), scarce, p.largest(scarce), cure)
}
