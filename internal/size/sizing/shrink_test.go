package sizing

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const waiting Progress = 0

var resizable = []quantity.Resource{quantity.CPU, quantity.Memory}

// livePod is a pod whose steps come and go.
type livePod struct {
	Result
	pod   *corev1.Pod
	steps []Container
	// live has the rest of what Resize is told.
	live Live
}

func newLivePod(result Result) *livePod {
	p := &livePod{Result: result, pod: &corev1.Pod{}}
	for i, step := range result.Steps {
		p.steps = append(p.steps, Container{Name: strconv.Itoa(i)})
		p.pod.Spec.Containers = append(p.pod.Spec.Containers, corev1.Container{Name: strconv.Itoa(i), Resources: step.Requirements()})
	}
	p.pod.Status.QOSClass = p.qos()
	return p
}

func (p *livePod) request(i int, r quantity.Resource) int64 {
	return amountIn(p.pod.Spec.Containers[i].Resources.Requests, r)
}

func (p *livePod) limit(i int, r quantity.Resource) int64 {
	return amountIn(p.pod.Spec.Containers[i].Resources.Limits, r)
}

func (p *livePod) total(r quantity.Resource) (sum int64) {
	for i := range p.steps {
		sum += p.request(i, r)
	}
	return sum
}

func (p *livePod) qos() corev1.PodQOSClass {
	for i := range p.steps {
		if slices.ContainsFunc(resizable, func(r quantity.Resource) bool { return p.limit(i, r) == 0 || p.limit(i, r) != p.request(i, r) }) {
			return corev1.PodQOSBurstable
		}
	}
	return corev1.PodQOSGuaranteed
}

func (p *livePod) change() Resize {
	live := p.live
	live.Pod, live.Steps = p.pod, p.steps
	return p.Resize(live)
}

// resized gives the pod after a resize.
func (p *livePod) resized() *livePod {
	next := &livePod{p.Result, p.pod.DeepCopy(), p.steps, p.live}
	for _, change := range p.change().Containers {
		i, _ := strconv.Atoi(change.Name)
		maps.Copy(next.pod.Spec.Containers[i].Resources.Requests, change.Resources.Requests)
		maps.Copy(next.pod.Spec.Containers[i].Resources.Limits, change.Resources.Limits)
	}
	return next
}

// at gives one resource of each container once the first steps have come so far.
func (p *livePod) at(r quantity.Resource, progress ...Progress) string {
	for i, state := range progress {
		p.steps[i].Progress = state
	}
	p.pod = p.resized().pod
	var cells []string
	for i := range p.steps {
		cell := r.Format(p.request(i, r))
		if p.limit(i, r) > 0 {
			cell += "/" + r.Format(p.limit(i, r))
		}
		cells = append(cells, cell)
	}
	return strings.Join(cells, " ")
}

func asking(milli, mebibytes int64) Step { return Step{Request: amounts(milli, mebibytes)} }

func TestUnderSumAStepThatIsOverGivesUpItsOwnRequest(t *testing.T) {
	p := newLivePod(mustSize(t, Input{Reserve: Sum, Steps: chain(asking(2000, 900), asking(500, 300), asking(300, 200), asking(100, 50))}))
	same(t, p.at(quantity.Memory, Running), "900MiB 300MiB 200MiB 50MiB")
	same(t, p.at(quantity.Memory, Ended, Running), "1MiB 300MiB 200MiB 50MiB")
	same(t, p.at(quantity.CPU, Ended, Ended, Skipped, Running), "1m 1m 1m 100m")
}

func TestUnderPeakAFinishedContainerKeepsWhatALaterStepNeeds(t *testing.T) {
	p := newLivePod(mustSize(t, Input{Reserve: Peak, Steps: chain(asking(0, 600), asking(0, 100), asking(0, 300))}))
	same(t, p.at(quantity.Memory, Running), "360MiB 60MiB 180MiB")
	same(t, p.at(quantity.Memory, Ended, Running), "60MiB 60MiB 180MiB")
	same(t, p.at(quantity.Memory, Ended, Ended, Running), "60MiB 60MiB 180MiB")
}

func TestWaitingStepsGiveUpCPUOnlyWhereTheyCompeteWithNoStepThatRuns(t *testing.T) {
	for detached, want := range map[bool]string{false: "1m 200m 99m 100m", true: "200m 200m 200m 200m"} {
		in := Input{Reserve: Peak, Steps: chain(asking(1200, 0), asking(400, 0), asking(400, 0), asking(400, 0))}
		in.Steps[1].Detached = detached
		same(t, newLivePod(mustSize(t, in)).at(quantity.CPU, Ended, Running), want)
	}
}

func TestAGuaranteedPodLowersLimitsTooAndLeavesAnIdleContainerRoomToLive(t *testing.T) {
	p := newLivePod(mustSize(t, Input{Reserve: Sum, Minimum: amounts(500, 256), Limit: amounts(500, 256), Steps: chain(Step{}, Step{}, Step{})}))
	same(t, p.at(quantity.Memory, Ended, Skipped, Running), "1MiB/1MiB 32MiB/32MiB 256MiB/256MiB")
	same(t, p.at(quantity.CPU), "1m/1m 10m/10m 500m/500m")
}

func TestAShrinkThatFreesNextToNothingIsLeftOut(t *testing.T) {
	for _, steps := range [][]Step{{asking(40, 30), asking(100, 100)}, {asking(100, 100), asking(8000, 8000)}} {
		p := newLivePod(mustSize(t, Input{Reserve: Sum, Steps: chain(steps...)}))
		same(t, p.Resize(Live{Pod: p.pod, Steps: []Container{{Name: "0", Progress: Ended}, {Name: "1", Progress: Running}}}).Containers, nil)
	}
}

func TestAPodKeepsWhatAVolumeInMemoryMayHold(t *testing.T) {
	for want, size := range map[string]*resource.Quantity{"900MiB 100MiB": nil, "256MiB 100MiB": new(resource.MustParse("256Mi"))} {
		p := newLivePod(mustSize(t, Input{Reserve: Sum, Steps: chain(asking(1000, 900), asking(100, 100))}))
		p.pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: size}}}}
		same(t, p.at(quantity.Memory, Ended, Running), want)
		same(t, p.at(quantity.CPU), "1m 100m")
	}
}

func TestAStepKeepsWhatAWebhookGaveIt(t *testing.T) {
	p := newLivePod(mustSize(t, Input{Reserve: Peak, Steps: chain(asking(0, 800), asking(0, 100), asking(0, 100))}))
	p.pod.Spec.Containers[2].Resources.Requests[corev1.ResourceMemory] = resource.MustParse("500Mi")
	same(t, p.at(quantity.Memory, Ended, Running), "1MiB 80MiB 500MiB")
}

func TestALiveContainerChangesWhereTheSchedulerReadsThePodsCgroup(t *testing.T) {
	p := newLivePod(mustSize(t, Input{Reserve: Sum, Minimum: amounts(1, 0), Steps: chain(asking(2000, 0), Step{}, Step{})}))
	p.pod.Status.Resources = &corev1.ResourceRequirements{}
	same(t, p.at(quantity.CPU, Ended, Running), "1m 2m 1m")
	same(t, p.at(quantity.CPU, Ended, Running), "1m 2m 1m")
}

func TestNothingIsFreedFromAPodThatTheSizesAreNotOf(t *testing.T) {
	p := newLivePod(mustSize(t, Input{Reserve: Sum, Steps: chain(asking(2000, 900), asking(100, 100))}))
	same(t, Result{}.Resize(Live{Pod: p.pod, Steps: []Container{{Name: "0", Progress: Ended}, {Name: "1", Progress: Running}}}).Containers, nil)
	same(t, p.Resize(Live{Pod: p.pod, Steps: []Container{{Name: "0", Progress: Ended}, {Name: "another", Progress: Running}}}).Containers, nil)
}

// advance starts, skips or ends one step, and reports whether it could.
func (p *livePod) advance(random *rand.Rand) bool {
	for _, i := range random.Perm(len(p.steps)) {
		blocked := slices.ContainsFunc(p.input.Steps[i].After, func(before int) bool {
			state := p.steps[before].Progress
			return state == waiting || state == Running && !p.input.Steps[before].Detached
		})
		switch state := &p.steps[i].Progress; {
		case *state == waiting && !blocked:
			*state = []Progress{Running, Running, Running, Skipped}[random.IntN(4)]
		case *state == Running && (!p.input.Steps[i].Detached || random.IntN(4) == 0):
			*state = Ended
		default:
			continue
		}
		return true
	}
	return false
}

// needs works out, by trying every set, what the steps that are not over were promised.
func (p *livePod) needs(r quantity.Resource) int64 {
	weights, sum := make([]int64, len(p.steps)), int64(0)
	for i, step := range p.Steps {
		if !p.steps[i].Progress.IsOver() {
			weights[i] = step.Base.Get(r)
			if p.Reserve == Sum || p.Reserve == Auto && step.Estimated.Get(r) == NoRule {
				sum += weights[i]
			} else if p.Reserve == Auto {
				sum += step.unestimated.Get(r)
			}
		}
	}
	return min(max(sum, heaviest(p.input.Steps, weights), p.input.Total.Get(r)), p.Total.Get(r))
}

func shrinkFault(before, after *livePod, r quantity.Resource) string {
	for i, step := range after.steps {
		was, is := before.request(i, r), after.request(i, r)
		touched := before.pod.Status.Resources != nil && r == quantity.CPU && is == was+1 && after.total(r) < before.total(r)
		switch {
		case is > was && !touched, after.limit(i, r) > before.limit(i, r):
			return fmt.Sprintf("container %d grew", i)
		case step.Progress == Running && is < was, !step.Progress.IsOver() && after.limit(i, r) != before.limit(i, r):
			return fmt.Sprintf("step %d lost what it has yet to use", i)
		case step.Progress == waiting && is < was && (after.Reserve == Sum || after.Reserve == Auto && is < after.Steps[i].unestimated.Get(r)):
			return fmt.Sprintf("step %d lost its own request", i)
		case is == 0 && was > 0, after.limit(i, r) > 0 && is > after.limit(i, r):
			return fmt.Sprintf("container %d has a request of %d", i, is)
		}
	}
	return podFault(before, after, r)
}

// podFault says why the API server would refuse a pod, or which promise it breaks.
func podFault(before, after *livePod, r quantity.Resource) string {
	switch {
	case after.total(r) < after.needs(r):
		return fmt.Sprintf("the pod has %d, and its steps need %d", after.total(r), after.needs(r))
	case after.qos() != before.qos():
		return "the QoS class changed"
	}
	sized := Result{Steps: slices.Clone(after.Steps)}
	for i := range sized.Steps {
		sized.Steps[i].Request.Set(r, after.request(i, r))
		sized.Steps[i].Limit.Set(r, after.limit(i, r))
	}
	for _, limitRange := range after.input.LimitRanges {
		for _, subject := range subjects(limitRange.Spec.Limits[0], sized) {
			if why := refusal(limitRange.Spec.Limits[0], corev1.ResourceName(r), subject); why != "" {
				return why
			}
		}
	}
	return ""
}

func TestShrinkingKeepsEveryPromiseAndPassesEveryLimitRange(t *testing.T) {
	shrinks := map[corev1.PodQOSClass]int{}
	for seed := range uint64(1500) {
		in, random := randomLearnedInput(seed)
		for range random.IntN(3) {
			in.LimitRanges = append(in.LimitRanges, corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{randomItem(random)}}})
		}
		if random.IntN(6) == 0 {
			in.Minimum, in.Limit, in.Maximum = amounts(700, 700), amounts(700, 700), quantity.Amounts{}
		}
		result, err := Size(in)
		if err != nil {
			continue
		}
		p := newLivePod(result)
		p.live.NoMoves = true
		if random.IntN(3) == 0 {
			p.pod.Status.Resources = &corev1.ResourceRequirements{}
		}
		for p.advance(random) {
			after := p.resized()
			for _, r := range resizable {
				if why := shrinkFault(p, after, r); why != "" {
					t.Fatalf("seed %d: under %s at %v, %s: %s", seed, p.Reserve, p.steps, r, why)
				}
			}
			if again := after.change().Containers; again != nil {
				t.Fatalf("seed %d: a successor that finds the pod shrunk changes %v", seed, again)
			}
			if after.total(quantity.Memory) < p.total(quantity.Memory) {
				shrinks[p.qos()]++
			}
			p = after
		}
	}
	if shrinks[corev1.PodQOSBurstable] < 400 || shrinks[corev1.PodQOSGuaranteed] < 75 {
		t.Errorf("too few pods were shrunk to show anything: %v", shrinks)
	}
}

func TestAPodComesDownToWhatItsRemainingStepsNeed(t *testing.T) {
	for seed := range uint64(600) {
		in, random := randomLearnedInput(seed)
		in.Minimum, in.Limit, in.Maximum = quantity.Amounts{}, quantity.Amounts{}, quantity.Amounts{}
		for i := range in.Steps {
			in.Steps[i].Limit = quantity.Amounts{}
		}
		p := newLivePod(mustSize(t, in))
		for p.live.NoMoves = true; p.advance(random); {
			p = p.resized()
			var running int64
			for i, step := range p.steps {
				if step.Progress == Running {
					running += p.request(i, quantity.Memory)
				} else if step.Progress == waiting && p.Reserve != Peak {
					running += min(p.request(i, quantity.Memory), p.Steps[i].unestimated.Memory)
				}
			}
			total := p.total(quantity.Memory)
			slack := max(worthResizing.Memory, total/20) + int64(len(p.steps))*quantity.MiB
			if want := max(p.needs(quantity.Memory), running); total > want+slack {
				t.Fatalf("seed %d: under %s at %v the pod has %d of memory, want %d", seed, p.Reserve, p.steps, total, want)
			}
		}
	}
}

func BenchmarkResize500Steps(b *testing.B) {
	in := Input{Reserve: Peak, Learn: Apply, Steps: randomGraph(rand.New(rand.NewPCG(1, 1)), 500)}
	for i := range in.Steps {
		in.Steps[i].Request = amounts(int64(100+i), int64(100+i))
	}
	result, err := Size(in)
	if err != nil {
		b.Fatal(err)
	}
	p := newLivePod(result)
	for i := range 250 {
		p.steps[i].Progress = Ended
	}
	for b.Loop() {
		p.change()
	}
}
