package sizing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/graph"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Progress is how far a step has come.
type Progress int

// The zero value is a step that waits for its turn. The container of a Skipped step lives on, idle, until the pod ends.
const (
	Running Progress = iota + 1
	Skipped
	Ended
)

// IsOver reports whether the step needs nothing any more.
func (p Progress) IsOver() bool { return p == Skipped || p == Ended }

// Container names a step's container, and says how far the step has come.
type Container struct {
	Name     string
	Progress Progress
}

var (
	// A resize is worth a request if it frees this much of one resource, and a twentieth of the pod.
	worthFreeing = quantity.Amounts{CPU: 50, Memory: 32 * quantity.MiB}
	// idleLimit is enough for a placeholder, or a shell that waits.
	idleLimit = quantity.Amounts{CPU: 10, Memory: 32 * quantity.MiB}
)

// Shrink gives the containers to change, with their new CPU and memory, so that the pod as it is now
// comes down to what its remaining steps need. It gives none if that would free next to nothing.
//
// Kubernetes goes by the sum of a pod's requests, so it does not matter which container holds what a
// later step needs. A finished one keeps it, because moving it would mean raising a request, which
// a full quota refuses.
func (r Result) Shrink(pod *corev1.Pod, steps []Container) []corev1.Container {
	if len(steps) != len(r.Steps) {
		return nil
	}
	s := shrinking{sizes: r, pod: pod, steps: steps, guaranteed: pod.Status.QOSClass == corev1.PodQOSGuaranteed}
	over := make([]bool, len(steps))
	for i, step := range steps {
		found := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == step.Name })
		if found < 0 {
			return nil
		}
		s.held, over[i] = append(s.held, pod.Spec.Containers[found].Resources), step.Progress.IsOver()
	}
	needed := r.Needed(over)
	cpu, freesCPU := s.lower(quantity.CPU, needed.CPU)
	memory, freesMemory := s.lower(quantity.Memory, needed.Memory+inMemoryVolumes(pod))
	if !freesCPU && !freesMemory {
		return nil
	}
	if freesCPU {
		s.touchLiveContainer(cpu)
	}
	return s.changes(cpu, memory)
}

// inMemoryVolumes gives the most that finished steps can have left in memory.
func inMemoryVolumes(pod *corev1.Pod) (size int64) {
	for _, volume := range pod.Spec.Volumes {
		if dir := volume.EmptyDir; dir != nil && dir.Medium == corev1.StorageMediumMemory {
			if dir.SizeLimit == nil || dir.SizeLimit.IsZero() {
				return maxAmount
			}
			size += min(dir.SizeLimit.Value(), maxAmount)
		}
	}
	return size
}

// shrinking is one call of Shrink.
type shrinking struct {
	sizes Result
	pod   *corev1.Pod
	steps []Container
	// held has the resources of each step's container.
	held []corev1.ResourceRequirements
	// guaranteed means that limits have to fall with the requests, as a pod's QoS class cannot change.
	guaranteed bool
}

func amountIn(list corev1.ResourceList, r quantity.Resource) int64 {
	q := list[corev1.ResourceName(r)]
	if r == quantity.CPU {
		return q.MilliValue()
	}
	return q.Value()
}

// lower gives each step's new request of a resource. It takes from the steps that are over, and then from those that wait.
func (s shrinking) lower(r quantity.Resource, needed int64) (requests []int64, worthIt bool) {
	unit := (&column{resource: r}).unit()
	container, pod := readBounds(s.sizes.input.LimitRanges, r)
	fromOver, fromWaiting := make([]int64, len(s.steps)), make([]int64, len(s.steps))
	competes := s.competitors()
	var total, limits int64
	for i, step := range s.steps {
		request, limit := amountIn(s.held[i].Requests, r), amountIn(s.held[i].Limits, r)
		requests, total, limits = append(requests, request), total+request, limits+limit
		minimum := max(unit, container.min.value)
		if container.ratio.value > 0 && !s.guaranteed {
			minimum = max(minimum, minRequestForRatio(limit, container.ratio.value, unit))
		}
		switch sized := s.sizes.Steps[i]; {
		case step.Progress == Skipped && s.guaranteed:
			fromOver[i] = request - max(minimum, idleLimit.Get(r))
		case step.Progress.IsOver():
			fromOver[i] = request - minimum
		case request > sized.Request.Get(r):
			needed += request - sized.Request.Get(r) // a policy's patch or a webhook gave it more
		case step.Progress == Running, s.guaranteed, r == quantity.CPU && competes.Has(i):
		case s.sizes.Reserve == Peak:
			fromWaiting[i] = request - max(minimum, sized.MinRequest.Get(r))
		default:
			fromWaiting[i] = request - max(minimum, sized.unestimated.Get(r))
		}
	}
	if pod.ratio.value > 0 && !s.guaranteed {
		needed = max(needed, minRequestForRatio(limits, pod.ratio.value, unit))
	}
	freed := cut(requests, fromOver, total-needed, unit)
	if s.sizes.Reserve != Sum {
		freed += cut(requests, fromWaiting, total-needed-freed, unit)
	}
	return requests, freed >= max(worthFreeing.Get(r), total/20)
}

// competitors are the steps that may come to run beside one that runs now. Containers
// share their pod's CPU in proportion to their requests, so these keep theirs.
func (s shrinking) competitors() (beside graph.Set) {
	steps, after := s.sizes.input.Steps, make(graph.Graph, len(s.steps))
	for i, step := range steps {
		after[i] = step.After
	}
	for i, ancestors := range after.Ancestors() {
		for other, step := range s.steps {
			if step.Progress == Running && (steps[other].Detached || !ancestors.Has(other)) {
				beside.Add(i)
			}
		}
	}
	return beside
}

// cut takes up to amount from the requests, in proportion to the room that each has.
func cut(requests, rooms []int64, amount, unit int64) (taken int64) {
	var all int64
	for i := range rooms {
		rooms[i] = max(rooms[i], 0)
		all += rooms[i]
	}
	taken = min(amount, all)
	if taken <= 0 {
		return 0
	}
	rest := taken
	for i, room := range rooms {
		part := roundDown(mulDiv(room, taken, all), unit)
		requests[i], rooms[i], rest = requests[i]-part, room-part, rest-part
	}
	for i, odd := range spread(rest, rooms, unit) {
		requests[i] -= odd
	}
	return taken
}

// touchLiveContainer is for a kubelet that reports the whole pod's resources, as it does from Kubernetes 1.36.
// It reads the CPU from the pod's cgroup, which it updates only along with a live container's, and from 1.37 the
// scheduler counts that figure. So one live container gets a millicore of what is freed. It may have none to give.
func (s shrinking) touchLiveContainer(requests []int64) {
	if s.pod.Status.Resources == nil {
		return
	}
	chosen := -1
	for i, step := range s.steps {
		request := amountIn(s.held[i].Requests, quantity.CPU)
		switch maximum := lower(amountIn(s.held[i].Limits, quantity.CPU), s.sizes.Steps[i].MaxRequest.CPU); {
		case step.Progress == Ended:
		case requests[i] != request:
			return
		case (maximum == 0 || request < maximum) && (chosen < 0 || step.Progress == Running):
			chosen = i
		}
	}
	if chosen >= 0 {
		requests[chosen]++
	}
}

func (s shrinking) changes(cpu, memory []int64) (changed []corev1.Container) {
	for i, step := range s.steps {
		requests := corev1.ResourceList{}
		for r, request := range map[quantity.Resource]int64{quantity.CPU: cpu[i], quantity.Memory: memory[i]} {
			name := corev1.ResourceName(r)
			if request != amountIn(s.held[i].Requests, r) {
				requests[name] = toKubernetes(name, request)
			}
		}
		container := corev1.Container{Name: step.Name, Resources: corev1.ResourceRequirements{Requests: requests}}
		if s.guaranteed {
			container.Resources.Limits = requests
		}
		if len(requests) > 0 {
			changed = append(changed, container)
		}
	}
	return changed
}
