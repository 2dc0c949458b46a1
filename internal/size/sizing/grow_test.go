package sizing

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func knownToNeed(mebibytes int64) Step {
	return Step{Learned: Learned{Request: amounts(100, mebibytes), Builds: 9}}
}

func applying(t *testing.T, in Input) *livePod {
	in.Learn = Apply
	return newLivePod(mustSize(t, in))
}

// holding sets each container's memory, whatever it was made with.
func (p *livePod) holding(mebibytes ...int64) *livePod {
	for i, n := range mebibytes {
		p.pod.Spec.Containers[i].Resources.Requests[corev1.ResourceMemory] = toKubernetes(corev1.ResourceMemory, n*quantity.MiB)
	}
	return p
}

// using gives the pod's memory in MiB, once a step runs and has used so much.
func (p *livePod) using(i int, mebibytes int64) int64 {
	p.steps[i].Progress, p.steps[i].Used = Running, mebibytes*quantity.MiB
	p.pod = p.resized().pod
	return p.total(quantity.Memory) / quantity.MiB
}

// grant has the kubelet accept the pod as it is.
func (p *livePod) grant() {
	p.pod.Status.Conditions, p.pod.Status.ContainerStatuses = nil, nil
	for _, container := range p.pod.Spec.Containers {
		p.pod.Status.ContainerStatuses = append(p.pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: container.Name, AllocatedResources: container.Resources.Requests.DeepCopy()})
	}
}

func TestAPodGrowsWhenUseNearsItAndGivesThatBackAtTheStepsEnd(t *testing.T) {
	p := applying(t, Input{Steps: chain(knownToNeed(432), knownToNeed(100))}).holding(431, 1)
	same(t, p.using(0, 400), 432)
	same(t, p.using(0, 420), 525)
	same(t, p.using(0, 480), 525)
	same(t, p.using(0, 1200), 1500)
	same(t, p.at(quantity.Memory, Ended, Running), "1MiB 99MiB")
}

func TestAPodThatHoldsEnoughForALaterStepDoesNotGrow(t *testing.T) {
	p := applying(t, Input{Steps: chain(knownToNeed(100), knownToNeed(600))}).holding(100, 500)
	same(t, p.using(0, 500), 600)
	same(t, p.using(0, 580), 725)
}

func TestAWrittenRequestGrowsToo(t *testing.T) {
	same(t, applying(t, Input{Steps: chain(asking(100, 200))}).using(0, 400), 500)
}

func TestOnlyUnderApplyDoesAPodGrowOrMoveMemory(t *testing.T) {
	for _, learn := range []Learn{Off, Show} {
		p := newLivePod(mustSize(t, Input{Learn: learn, Reserve: Peak, Steps: chain(asking(100, 300), asking(100, 300))}))
		p.steps[0] = Container{Name: "0", Progress: Running, Used: quantity.GiB}
		same(t, p.change().Purpose, Keep)
	}
}

func TestAShrinkLeavesARunningStepWhatItUses(t *testing.T) {
	p := applying(t, Input{Steps: chain(knownToNeed(900), knownToNeed(100))}).holding(899, 1)
	p.steps[0].Progress = Ended
	same(t, p.using(1, 400), 500)
	p.steps[1].Used = 0 // a successor has yet to read the step's log
	same(t, p.change().Purpose, Keep)
}

func TestGrowthStaysWithinEveryBound(t *testing.T) {
	limited := asking(100, 200)
	limited.Limit.Memory = 450 * quantity.MiB
	ranges := []corev1.LimitRange{{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
		{Type: corev1.LimitTypeContainer, Max: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("700Mi")}},
	}}}}
	for name, c := range map[string]struct {
		in       Input
		want     int64
		isCapped bool
	}{
		"the step's limit": {Input{Steps: chain(limited)}, 450, false},
		"the maximum":      {Input{Steps: chain(asking(100, 200)), Maximum: amounts(0, 600)}, 600, true},
		"a LimitRange":     {Input{Steps: chain(asking(100, 200)), LimitRanges: ranges}, 700, false},
		"a small pod":      {Input{Steps: chain(asking(100, 200))}, 8192, true},
		"a large pod":      {Input{Steps: chain(asking(100, 3000))}, 12000, true},
		"a small fork":     {Input{Steps: chain(asking(100, 200)), Fork: true}, 2048, true},
		"a large fork":     {Input{Steps: chain(asking(100, 3000)), Fork: true}, 6000, true},
	} {
		p := applying(t, c.in)
		got := p.using(0, 16*quantity.TiB/quantity.MiB)
		if isCapped := p.change().IsCapped; got != c.want || isCapped != c.isCapped {
			t.Errorf("%s: a forged figure gives %dMiB, and IsCapped is %v", name, got, isCapped)
		}
	}
}

func TestGrowthKeepsThePodsClass(t *testing.T) {
	step := asking(100, 200)
	step.Limit = amounts(100, 400)
	p := applying(t, Input{Steps: chain(step)})
	same(t, p.using(0, 400), 399)
	same(t, p.change().Purpose, Keep)

	step.Limit = step.Request
	same(t, applying(t, Input{Steps: chain(step)}).using(0, 200), 200)
}

func TestAPodAsksForNoMoreThanTheClusterAllows(t *testing.T) {
	p := applying(t, Input{Steps: chain(knownToNeed(400))})
	p.grant()
	same(t, p.using(0, 800), 1000)
	for _, want := range []int64{800, 600, 500, 450, 425, 400} {
		p.live.MaxMemory = p.change().LessThan(p.total(quantity.Memory), 400*quantity.MiB)
		same(t, p.change().Purpose, Withdraw)
		same(t, p.using(0, 800), want)
	}
}

func TestADeferredGrowthMakesWayForAShrinkOfCPUAndComesAgain(t *testing.T) {
	p := applying(t, Input{Reserve: Sum, Steps: []Step{asking(2000, 100), asking(100, 300)}})
	p.grant()
	p.steps[0].Progress = Running
	same(t, p.using(1, 800), 1000)
	p.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonDeferred}}
	same(t, p.change().Purpose, Keep)

	same(t, p.at(quantity.CPU, Ended), "1m 100m")
	same(t, p.using(1, 800), 400)
	p.grant()
	same(t, p.using(1, 800), 1000)
}

func TestFilesInMemoryAreKeptAndGrownFor(t *testing.T) {
	for name, c := range map[string]struct {
		learn     Learn
		next      Step
		leftIsAll bool
		want      int64
	}{
		"beside a written request":    {Apply, asking(100, 100), true, 400},
		"within a learned one":        {Apply, knownToNeed(450), true, 450},
		"after a step with no figure": {Apply, asking(100, 100), false, 1000},
		"under show":                  {Show, asking(100, 100), true, 1000},
	} {
		p := newLivePod(mustSize(t, Input{Learn: c.learn, Reserve: Peak, Steps: chain(asking(100, 1000), c.next)}))
		p.pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}}}
		p.steps[0].Progress, p.live.Left, p.live.LeftIsAll = Ended, 300*quantity.MiB, c.leftIsAll
		if got := p.using(1, 10); got != c.want {
			t.Errorf("%s: the pod has %dMiB, want %d", name, got, c.want)
		}
	}

	next := asking(100, 100)
	next.Limit.Memory = 300 * quantity.MiB
	p := applying(t, Input{Reserve: Peak, Steps: chain(asking(100, 400), next)})
	p.steps[0].Progress, p.live.Left, p.live.LeftIsAll = Ended, 300*quantity.MiB, true
	same(t, p.using(1, 200), 550)
}

func TestFilesInSharedMemoryAreKeptUnderShowToo(t *testing.T) {
	p := newLivePod(mustSize(t, Input{Learn: Show, Reserve: Peak, Steps: chain(asking(100, 1000), asking(100, 100))}))
	p.steps[0].Progress, p.live.Left, p.live.LeftIsAll = Ended, 60*quantity.MiB, true
	same(t, p.using(1, 10), 160)
}

func TestTheStepThatRunsGetsTheRequestWithinTheSameTotal(t *testing.T) {
	p := applying(t, Input{Steps: chain(knownToNeed(300), knownToNeed(300), knownToNeed(300))}).holding(298, 1, 1)
	p.steps[0].Progress, p.steps[1].Progress = Ended, Running
	same(t, p.change().Purpose, Move)
	same(t, p.at(quantity.Memory), "1MiB 298MiB 1MiB")

	p.live.NoMoves = true
	same(t, p.at(quantity.Memory, Ended, Ended, Running), "1MiB 298MiB 1MiB")
}

func TestAContainerGetsItsRequestBeforeItIsCreatedAndKeepsItUntilThen(t *testing.T) {
	p := applying(t, Input{Steps: chain(knownToNeed(400), knownToNeed(200), knownToNeed(100))}).holding(299, 1, 100)
	p.steps[1].Creation, p.steps[2].Creation = CreatedNext, CreatedLater
	same(t, p.at(quantity.Memory, Running), "100MiB 200MiB 100MiB")
}

// growthFault is shrinkFault for memory that grows and moves.
func growthFault(before, after *livePod) string {
	const r = quantity.Memory
	var inUse int64
	for i, step := range after.steps {
		was, is, sized := before.request(i, r), after.request(i, r), after.Steps[i]
		if step.Progress == Running {
			inUse += lower(step.Used, after.limit(i, r))
		}
		switch most := lower(after.limit(i, r), sized.MaxRequest.Memory); {
		case is > was && most > 0 && is > most, is == 0 && was > 0, after.limit(i, r) > before.limit(i, r):
			return fmt.Sprintf("container %d has %d, with a limit of %d", i, is, after.limit(i, r))
		case step.Progress == Running && is < was && was > max(sized.Base.Memory, sized.Request.Memory):
			return fmt.Sprintf("step %d lost its growth", i)
		case !step.Progress.IsOver() && is < was && after.Reserve != Peak && is < sized.unestimated.Memory:
			return fmt.Sprintf("step %d lost its own request", i)
		}
	}
	was, is := before.total(r), after.total(r)
	switch inUse += after.live.Left; {
	case is > was && (inUse < was*9/10 || is > inUse*5/4+int64(1+len(after.steps))*quantity.MiB):
		return fmt.Sprintf("the pod grew from %d to %d for a use of %d", was, is, inUse)
	case is < was && is < inUse && !after.change().IsCapped && after.qos() == corev1.PodQOSBurstable:
		return fmt.Sprintf("the pod shrank to %d, below its use of %d", is, inUse)
	}
	return podFault(before, after, r)
}

func TestGrowingAndMovingKeepEveryPromiseAndComeToRest(t *testing.T) {
	purposes := map[Purpose]int{}
	for seed := range uint64(500) {
		in, random := randomLearnedInput(seed)
		in.Learn = Apply
		for range random.IntN(2) {
			in.LimitRanges = append(in.LimitRanges, corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{randomItem(random)}}})
		}
		result, err := Size(in)
		if err != nil {
			continue
		}
		for p := newLivePod(result); p.advance(random); {
			for i := range p.steps {
				step := &p.steps[i]
				step.Creation = []Creation{Created, Created, CreatedNext, CreatedLater}[random.IntN(4)]
				if step.Progress != waiting {
					step.Creation, step.Used = Created, max(step.Used, 1+random.Int64N(2*p.Steps[i].Base.Memory+1))
				}
			}
			p.live.Left, p.live.LeftIsAll = p.live.Left+random.Int64N(8)/7*100*quantity.MiB, true
			// A move from a running step can free memory that a shrink could not take from there.
			for round := 0; p.change().Purpose != Keep; round++ {
				purposes[p.change().Purpose]++
				after := p.resized()
				if why := growthFault(p, after); why != "" {
					t.Fatalf("seed %d: under %s at %v: %s", seed, p.Reserve, p.steps, why)
				}
				if round > 0 && p.change().Purpose != Shrink {
					t.Fatalf("seed %d: the pod comes to no rest at %v", seed, p.steps)
				}
				p = after
			}
		}
	}
	if min(purposes[Grow], purposes[Shrink], purposes[Move]) < 50 {
		t.Errorf("too few resizes to show anything: %v", purposes)
	}
}
