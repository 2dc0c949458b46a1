package sizing

import (
	"cmp"

	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// nears is true from 95%. A learned size has a margin of at least 8%, so a step that is as it was stays below that.
func nears(used, held int64) bool { return used > 0 && used >= held-held/20 }

// withHeadroom adds a quarter, so a step that triples costs about six resizes.
func withHeadroom(used int64) int64 { return roundUp(used+used/4, quantity.MiB) }

// maxGrown bounds a pod's memory. A step can forge its figures, and a growth passes the pods that wait for a node.
func (r Result) maxGrown() int64 {
	if r.input.Fork {
		return max(2*r.Total.Memory, 2*quantity.GiB)
	}
	return max(4*r.Total.Memory, 8*quantity.GiB)
}

// Grown gives about the memory that a pod which held so much comes to hold, once its steps use so much.
func (r Result) Grown(held, used int64) int64 {
	if r.Learn != Apply || !nears(used, held) {
		return held
	}
	return max(held, min(withHeadroom(min(used, maxAmount)), r.maxGrown()))
}

// LessThan gives the memory to ask for after a growth was refused. That is what is
// in use with no headroom, or else half of the growth, or none once that is next to nothing.
func (c Resize) LessThan(refused, held int64) int64 {
	least := worthResizing.Memory / 2
	if inUse := roundUp(c.inUse, quantity.MiB); inUse >= held+least && inUse <= refused-least {
		return inUse
	}
	if half := roundDown((refused-held)/2, quantity.MiB); half >= least {
		return held + half
	}
	return held
}

func (s resizing) used(i int) int64 {
	if s.Steps[i].Progress != Running {
		return 0
	}
	return min(max(s.Steps[i].Used, 0), cmp.Or(amountIn(s.held[i].Limits, quantity.Memory), maxAmount))
}

func (s resizing) inUse() int64 {
	inUse := min(s.Left, maxAmount)
	for i := range s.Steps {
		inUse += s.used(i)
	}
	return inUse
}

// maxRequest is the most memory that a step's container may request.
func (s resizing) maxRequest(i int) int64 {
	return cmp.Or(lower(amountIn(s.held[i].Limits, quantity.Memory), s.sizes.Steps[i].MaxRequest.Memory), maxAmount)
}

// share is the memory for a step's use.
func (s resizing) share(i int) int64 { return min(withHeadroom(s.used(i)), s.maxRequest(i)) }

// wanted is the memory for all that is in use. Files get no headroom, as the step that wrote them has ended.
func (s resizing) wanted() int64 {
	wanted := roundUp(min(s.Left, maxAmount), quantity.MiB)
	for i := range s.Steps {
		wanted += s.share(i)
	}
	return min(wanted, s.sizes.maxGrown())
}

// outgrown gives the running step that is furthest above its size.
func (s resizing) outgrown() int {
	furthest := -1
	above := func(i int) int64 { return s.used(i) - s.sizes.Steps[i].Base.Memory }
	for i := range s.Steps {
		if s.used(i) > 0 && (furthest < 0 || above(i) > above(furthest)) {
			furthest = i
		}
	}
	return furthest
}

// grow raises the memory of a pod whose use nears it, up to most unless that is 0.
func (s resizing) grow(requests []int64, most int64) (grew, isCapped bool) {
	total, inUse := sum(requests), s.inUse()
	if !s.raises || !nears(inUse, total) || !isWorthResizing(quantity.Memory, withHeadroom(inUse)-total, total) {
		return false, false
	}
	rest := lower(s.wanted(), most) - total
	for _, upTo := range []func(int) int64{s.share, s.roomForFiles} {
		rooms := make([]int64, len(requests))
		for i, request := range requests {
			rooms[i] = upTo(i) - request
		}
		for i, part := range spread(rest, rooms, quantity.MiB) {
			requests[i], rest = requests[i]+part, rest-part
		}
	}
	return sum(requests) > total, inUse > max(total, s.wanted())
}

// roomForFiles is what a container may hold so that the pod covers what ended steps have left.
func (s resizing) roomForFiles(i int) int64 {
	if progress := s.Steps[i].Progress; progress != Running && progress != Ended {
		return 0
	}
	return s.maxRequest(i)
}

// maxMemory gives all that the pod may ask for now, or 0. The kubelet grants a resize as a whole, so a
// growth that it has deferred would keep it from freeing CPU. That growth makes way, and comes again afterwards.
func (s resizing) maxMemory(cpu []int64) int64 {
	grantedCPU := sum(s.granted(quantity.CPU))
	if resourcehelper.IsPodResizeDeferred(s.Pod) && isWorthResizing(quantity.CPU, grantedCPU-sum(cpu), grantedCPU) {
		return lower(s.MaxMemory, sum(s.granted(quantity.Memory)))
	}
	return s.MaxMemory
}

// withdraw takes back what the pod asks for beyond most, as far as the node has not granted it.
func (s resizing) withdraw(requests []int64, most int64) (withdrew bool) {
	if most == 0 {
		return false
	}
	granted := s.granted(quantity.Memory)
	pending := make([]int64, len(requests))
	for i, request := range requests {
		pending[i] = request - granted[i]
	}
	return cut(requests, pending, sum(requests)-max(most, sum(granted)), quantity.MiB) > 0
}
