package sizing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/graph"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// idleLimit is enough for a placeholder, or a shell that waits.
var idleLimit = quantity.Amounts{CPU: 10, Memory: 32 * quantity.MiB}

// lower brings the requests of a resource down to what the pod needs. It takes from the steps that are over, and then
// from those that wait. Kubernetes goes by the sum, so a finished container may keep what a later step needs.
func (s resizing) lower(r quantity.Resource, requests []int64) (lowered []int64, worthIt bool) {
	fromOver, fromWaiting := make([]int64, len(s.Steps)), make([]int64, len(s.Steps))
	var competes graph.Set
	if r == quantity.CPU {
		competes = s.competitors()
	}
	spare := s.spare(r, requests)
	for i, step := range s.Steps {
		switch {
		case step.Progress.IsOver():
			fromOver[i] = spare[i]
		case step.Progress == Running, s.guaranteed, competes.Has(i):
		default:
			fromWaiting[i] = spare[i]
		}
	}
	total, unit := sum(requests), unitOf(r)
	excess := total - s.needed(r, requests)
	freed := cut(requests, fromOver, excess, unit)
	freed += cut(requests, fromWaiting, excess-freed, unit)
	return requests, isWorthResizing(r, freed, total)
}

// spare gives what each container could do without, as long as another holds what its step needs.
// One that has more than its size keeps it: its step has grown, or a policy's patch or a webhook gave it more.
func (s resizing) spare(r quantity.Resource, requests []int64) []int64 {
	unit := unitOf(r)
	container, _ := readBounds(s.sizes.input.LimitRanges, r)
	spare := make([]int64, len(s.Steps))
	for i, step := range s.Steps {
		keeps := max(unit, container.min.value)
		if container.ratio.value > 0 && !s.guaranteed {
			keeps = max(keeps, minRequestForRatio(amountIn(s.held[i].Limits, r), container.ratio.value, unit))
		}
		switch sized := s.sizes.Steps[i]; {
		case step.Progress == Skipped && s.guaranteed:
			keeps = max(keeps, idleLimit.Get(r))
		case step.Progress.IsOver():
		case requests[i] > s.size(i, r), s.sizes.Reserve == Sum:
			keeps = requests[i]
		case s.sizes.Reserve == Peak:
			keeps = max(keeps, sized.MinRequest.Get(r))
		default:
			keeps = max(keeps, sized.unestimated.Get(r))
		}
		spare[i] = max(requests[i]-keeps, 0)
	}
	return spare
}

// needed gives what the pod has to keep of a resource.
func (s resizing) needed(r quantity.Resource, requests []int64) int64 {
	needed := s.remaining.Get(r)
	var forUse int64
	if r == quantity.Memory {
		needed = max(needed, s.neededBesideFiles())
	}
	if r == quantity.Memory && s.raises && nears(s.inUse(), needed) {
		forUse = s.wanted()
	}
	var limits int64
	for i, request := range requests {
		limits += amountIn(s.held[i].Limits, r)
		if !s.over[i] {
			needed += max(request-s.size(i, r), 0)
		}
	}
	_, pod := readBounds(s.sizes.input.LimitRanges, r)
	if pod.ratio.value > 0 && !s.guaranteed {
		needed = max(needed, minRequestForRatio(limits, pod.ratio.value, unitOf(r)))
	}
	return max(needed, forUse)
}

// neededBesideFiles gives the memory for what ended steps have left in files, and for the remaining steps whose
// size does not include that. A size that was learned from a step's own runs does.
func (s resizing) neededBesideFiles() int64 {
	left := min(s.Left, maxAmount)
	if !s.LeftIsAll || s.sizes.Learn != Apply {
		left = max(left, inMemoryVolumes(s.Pod))
	}
	if left == 0 {
		return 0
	}
	covered := slices.Clone(s.over)
	for i, step := range s.sizes.Steps {
		covered[i] = covered[i] || step.Estimated.Memory == FromHistory && !step.Learned.Source.IsGuess()
	}
	return s.sizes.Needed(covered).Memory + left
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

// competitors are the steps that may come to run beside one that runs now. Containers
// share their pod's CPU in proportion to their requests, so these keep theirs.
func (s resizing) competitors() (beside graph.Set) {
	steps, after := s.sizes.input.Steps, make(graph.Graph, len(s.Steps))
	for i, step := range steps {
		after[i] = step.After
	}
	for i, ancestors := range after.Ancestors() {
		for other, step := range s.Steps {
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
func (s resizing) touchLiveContainer(requests []int64) {
	if s.Pod.Status.Resources == nil {
		return
	}
	chosen := -1
	for i, step := range s.Steps {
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
