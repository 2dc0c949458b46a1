package failure

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// This file reads why a pod has no node. The scheduler counts each node under the first thing that
// rules it out: a cordon, a taint, the selector, a port, the resources, a volume, the other pods.

// Verdict is what can be told of a pod's chances of a node.
type Verdict int

// The verdicts.
const (
	// NoVerdict is that of a pod that has a node, that the scheduler has not refused, or that lacks a volume.
	NoVerdict Verdict = iota
	// NoNodeMatches means that no node would take a pod of any size.
	NoNodeMatches
	// NodesTooSmall means that the nodes would not take the pod even if they were empty.
	NodesTooSmall
	// FullOrTooSmall is all that a scheduler before 1.34 tells, and any of a pod that may not preempt others.
	FullOrTooSmall
	// OnlyFull means that a node is large enough, or is out of use for a while. Its DaemonSets may still leave too little.
	OnlyFull
)

// Fit is a Verdict, with the resources of which the nodes have too little.
type Fit struct {
	Verdict Verdict
	Lacks   []quantity.Resource
}

var (
	// From 1.34 on, preemption is "not helpful" on a node that is too small, as on one that does not match.
	notHelpful = regexp.MustCompile(`preemption: 0/(\d+) nodes are available: (?:(\d+) Preemption is not helpful)?`)
	// Kubernetes sets these on a node that is under pressure, not ready or unreachable. From 1.34.2 on, the scheduler names no taint.
	passingTaint = regexp.MustCompile(`untolerated taint \{(node\.kubernetes\.io/|node\.cloudprovider\.kubernetes\.io/)`)
)

// Fit reads the words of the scheduler, and those of an autoscaler where there is no node to compare the pod with.
func (p Pod) Fit() Fit {
	words, mark := p.SchedulerWords(), p.condition(corev1.PodScheduled)
	if words == "" || p.lacksVolume(words) {
		return Fit{}
	}
	lacks, preemption := insufficient(words), notHelpful.FindStringSubmatch(mark.Message)
	switch isShort := strings.Contains(words, "Insufficient "); {
	case passingTaint.MatchString(words):
		return Fit{OnlyFull, lacks}
	case isShort && preemption != nil && preemption[1] == preemption[2]:
		return Fit{NodesTooSmall, lacks}
	case isShort && (preemption == nil || mark.ObservedGeneration == 0): // a scheduler sets that from 1.34 on
		return Fit{FullOrTooSmall, lacks}
	case isShort, containsAny(words, "too many pods", "free ports", "anti-affinity rules", "max volume count"):
		return Fit{OnlyFull, lacks}
	case len(p.autoscalerLacks()) > 0:
		return Fit{NodesTooSmall, p.autoscalerLacks()}
	// These hide whether the node would match.
	case p.HasMatched && containsAny(words, "untolerated taint(s)", "were unschedulable", "no nodes available"):
		return Fit{Verdict: OnlyFull}
	}
	return Fit{Verdict: NoNodeMatches}
}

// autoscalerLacks is empty unless every node that an autoscaler can add is too small.
func (p Pod) autoscalerLacks() []quantity.Resource {
	switch words := p.Autoscaler; {
	case strings.Contains(words, "no instance type has enough resources"): // Karpenter does not say which
		return []quantity.Resource{quantity.CPU, quantity.Memory}
	case strings.HasPrefix(words, "pod didn't trigger scale-up") && !containsAny(words, "reached", "backoff", "not ready"):
		return insufficient(words)
	}
	return nil
}

func insufficient(words string) (lacks []quantity.Resource) {
	for _, r := range quantity.Resources() {
		if strings.Contains(words, "Insufficient "+string(r)) {
			lacks = append(lacks, r)
		}
	}
	return lacks
}

func (p Pod) lacksVolume(schedulerWords string) bool {
	return len(p.outsideVolumes()) > 0 && containsAny(schedulerWords, "persistentvolumeclaim", "ephemeral volume")
}

// BehindOverdue explains a stage that makes no pod yet.
func BehindOverdue() *Failure {
	return New(Unschedulable, "the nodes are full, and a build that has waited long for them goes first.", "")
}

// Asks gives the pod's requests of some resources.
func (p Pod) Asks(resources []quantity.Resource) (asked quantity.Amounts) {
	for _, r := range resources {
		asked.Set(r, p.sum(corev1.ResourceName(r), requestsOf))
	}
	return asked
}

// AsksAbout reports whether the pod asks for at least seven eighths of each figure. Kinds of node differ by more than that.
func (p Pod) AsksAbout(other quantity.Amounts) bool {
	own := p.Asks(quantity.Resources())
	return !slices.ContainsFunc(quantity.Resources(), func(r quantity.Resource) bool { return own.Get(r) < other.Get(r)-other.Get(r)/8 })
}

// NoRoom explains a pod that waits for full nodes.
func (p Pod) NoRoom() *Failure {
	return New(Unschedulable, sentence("the pod asks for %s, and no node has room for it now: %s", p.total(), p.SchedulerWords()), "")
}
