package failure

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// refusedBy gives a scheduler's message about three nodes.
func refusedBy(reasons, preemption string) mark {
	return unschedulable(fmt.Sprintf("0/3 nodes are available: %s. no new claims to deallocate, preemption: %s.", reasons, preemption))
}

const (
	noneHelps = "0/3 nodes are available: 3 Preemption is not helpful for scheduling"
	oneIsFull = "0/3 nodes are available: 1 No preemption victims found for incoming pod, 2 Preemption is not helpful for scheduling"
)

func TestWhatTheSchedulersWordsTellOfAPodsChances(t *testing.T) {
	const (
		controlPlane = "2 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }"
		tainted      = "2 node(s) had untolerated taint(s)"
		unselected   = "1 node(s) didn't match Pod's node affinity/selector"
	)
	memory, both := []quantity.Resource{quantity.Memory}, []quantity.Resource{quantity.CPU, quantity.Memory}
	noPool := refusedBy(unselected+", "+tainted, noneHelps)
	for name, c := range map[string]struct {
		scheduler             mark
		before134, hasMatched bool
		autoscaler            string
		want                  Fit
	}{
		"a full worker beside a control plane":   {scheduler: refusedBy("1 Insufficient memory, "+tainted, oneIsFull), want: Fit{OnlyFull, memory}},
		"the same, or a small one, before 1.34":  {scheduler: refusedBy("1 Insufficient memory, "+controlPlane, oneIsFull), before134: true, want: Fit{FullOrTooSmall, memory}},
		"a small worker beside a control plane":  {scheduler: refusedBy("1 Insufficient memory, "+tainted, noneHelps), hasMatched: true, want: Fit{NodesTooSmall, memory}},
		"small nodes beside a large full one":    {scheduler: refusedBy("1 Insufficient cpu, 3 Insufficient memory", oneIsFull), want: Fit{OnlyFull, both}},
		"too few pods of a lower priority":       {scheduler: refusedBy("3 Insufficient memory", "0/3 nodes are available: 1 Insufficient memory, 2 Preemption is not helpful for scheduling"), want: Fit{OnlyFull, memory}},
		"a pod that may not preempt":             {scheduler: refusedBy("3 Insufficient memory", "not eligible due to preemptionPolicy=Never"), want: Fit{FullOrTooSmall, memory}},
		"no node with a GPU":                     {scheduler: refusedBy("3 Insufficient nvidia.com/gpu", noneHelps), want: Fit{Verdict: NodesTooSmall}},
		"too many pods":                          {scheduler: refusedBy("1 Too many pods, "+tainted, oneIsFull), want: Fit{Verdict: OnlyFull}},
		"memory pressure, by name":               {scheduler: refusedBy("1 node(s) had untolerated taint {node.kubernetes.io/memory-pressure: }, "+controlPlane, noneHelps), want: Fit{Verdict: OnlyFull}},
		"small nodes beside an unreachable one":  {scheduler: refusedBy("1 node(s) had untolerated taint {node.kubernetes.io/unreachable: }, 2 Insufficient memory", noneHelps), want: Fit{OnlyFull, memory}},
		"a lasting taint, by name":               {scheduler: refusedBy(unselected+", "+controlPlane, noneHelps), hasMatched: true, want: Fit{Verdict: NoNodeMatches}},
		"a wrong selector":                       {scheduler: noPool, want: Fit{Verdict: NoNodeMatches}},
		"a taint on nodes that have had builds":  {scheduler: noPool, hasMatched: true, want: Fit{Verdict: OnlyFull}},
		"a cordon on nodes that have had builds": {scheduler: refusedBy("3 node(s) were unschedulable", noneHelps), hasMatched: true, want: Fit{Verdict: OnlyFull}},
		"no nodes, ever":                         {scheduler: unschedulable("no nodes available to schedule pods"), want: Fit{Verdict: NoNodeMatches}},
		"no nodes, for now":                      {scheduler: unschedulable("no nodes available to schedule pods"), hasMatched: true, want: Fit{Verdict: OnlyFull}},
		"an empty group of small nodes":          {scheduler: noPool, hasMatched: true, autoscaler: "pod didn't trigger scale-up: 1 Insufficient memory", want: Fit{NodesTooSmall, memory}},
		"another group that may be larger":       {scheduler: noPool, hasMatched: true, autoscaler: "pod didn't trigger scale-up: 1 Insufficient memory, 1 max node group size reached", want: Fit{Verdict: OnlyFull}},
		"Karpenter's nodes are small":            {scheduler: noPool, autoscaler: "Failed to schedule pod, no instance type has enough resources, requirements=", want: Fit{NodesTooSmall, both}},
		"a missing claim":                        {scheduler: unschedulable(`0/3 nodes are available: persistentvolumeclaim "disk" not found. not found`)},
		"no word yet":                            {scheduler: unassigned},
	} {
		p := podWith(claimVolume, c.scheduler)
		p.HasMatched, p.Autoscaler = c.hasMatched, c.autoscaler
		if !c.before134 && len(p.Status.Conditions) > 0 {
			p.Status.Conditions[0].ObservedGeneration = 1
		}
		if got := p.Fit(); got.Verdict != c.want.Verdict || !slices.Equal(got.Lacks, c.want.Lacks) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestTheSchedulersReasonsDoNotChangeWithItsCounts(t *testing.T) {
	reasons := func(words string) string { return podWith(refusedBy(words, noneHelps)).SchedulerReasons() }
	first := reasons("1 Insufficient memory, 2 Too many pods")
	if first != reasons("1 Too many pods, 2 Insufficient memory") || first == reasons("3 Too many pods") {
		t.Errorf("the reasons are %q", first)
	}
}

func TestWhichBuildsAPodWaitsBehind(t *testing.T) {
	now := time.Unix(1000, 0)
	build := func(node string, age time.Duration, memory string, edits ...func(*corev1.Pod)) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-age))}, Spec: corev1.PodSpec{
			NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: amounts("memory=" + memory)}}},
		}}
		for _, edit := range edits {
			edit(pod)
		}
		return pod
	}
	for name, c := range map[string]struct {
		others []*corev1.Pod
		want   Neighbours
	}{
		"an earlier one":        {[]*corev1.Pod{build("a", time.Hour, "1Mi")}, Neighbours{Any: true, Earlier: true}},
		"two later ones":        {[]*corev1.Pod{build("a", 0, "300Mi"), build("a", 0, "200Mi")}, Neighbours{Any: true, Later: true, HoldEnough: true}},
		"the same on two nodes": {[]*corev1.Pod{build("a", 0, "300Mi"), build("b", 0, "200Mi")}, Neighbours{Any: true, Later: true}},
		"one that waits":        {others: []*corev1.Pod{build("", time.Hour, "1Gi")}},
		"one that has ended":    {others: []*corev1.Pod{build("a", time.Hour, "1Gi", func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed })}},
		"one with a selector":   {others: []*corev1.Pod{build("a", time.Hour, "1Gi", func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"pool": "gpu"} })}},
		"one with a toleration": {others: []*corev1.Pod{build("a", time.Hour, "1Gi", func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Key: "spot"}} })}},
	} {
		if got := (Pod{Pod: build("", time.Minute, "500Mi")}).Neighbours(c.others, []quantity.Resource{quantity.Memory}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestANodesRefusalTellsAFullNodeFromASmallOne(t *testing.T) {
	for figures, exceeds := range map[string]bool{"requested: 900, used: 0, capacity: 800": true, "requested: 700, used: 200, capacity: 800": false} {
		fault := podWith(failedWith("OutOfmemory", "Pod was rejected: Node didn't have enough resource: memory, "+figures)).Classify()
		if fault.ExceedsNode != exceeds || fault.Scarce.Resource != quantity.Memory {
			t.Errorf("%s: got %+v", figures, *fault)
		}
	}
}

func TestAMeasuredNeedThatFitsNoNodeIsNamed(t *testing.T) {
	p := podWith(refusedBy("3 Insufficient memory", noneHelps), sizedAs(func(in *sizing.Input, test *sizing.Step) {
		in.Learn, *test = sizing.Apply, sizing.Step{Name: test.Name, Learned: sizing.Learned{Builds: 1, Request: quantity.Amounts{Memory: 950 * mib}, Measured: 900 * mib}}
	}))
	cure := p.Slow("", time.Minute).WithSizes(p.Sizes).Cure
	if !strings.Contains(cure, `"Unit tests" has needed 900MiB`) || !strings.Contains(cure, "larger node") || strings.Contains(cure, "Lower") {
		t.Errorf("the cure is %q", cure)
	}
}
