package sizing

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// move hands memory on between containers, and leaves the pod's total as it is. It reports whether it moved any,
// and whether that alone is worth a resize.
//
// The kernel picks its victim by a score that a container gets from its request, once, when it is created. So a container
// that is about to be created comes first, even before one that runs. One that has yet to be created gives nothing up.
func (s resizing) move(requests []int64) (moved, worthIt bool) {
	if !s.raises || s.NoMoves {
		return false, false
	}
	isOver := func(c Container) bool { return c.Progress.IsOver() }
	waits := func(c Container) bool { return c.Progress == 0 && c.Creation == Created }
	runs := func(c Container) bool { return c.Progress == Running && c.Creation == Created }
	isNext := func(c Container) bool { return !isOver(c) && c.Creation == CreatedNext }

	before := slices.Clone(requests)
	s.handOn(requests, isNext, isOver, waits, runs)
	s.handOn(requests, runs, isOver, waits)
	var towardsSize int64
	for i, request := range requests {
		towardsSize += max(min(request, s.sizes.Steps[i].Base.Memory)-before[i], 0)
	}
	return !slices.Equal(before, requests), isWorthResizing(quantity.Memory, towardsSize, sum(requests))
}

// handOn brings some containers up to what their steps need, from what each kind of giver in turn can spare.
func (s resizing) handOn(requests []int64, takes func(Container) bool, givers ...func(Container) bool) {
	for _, gives := range givers {
		spare, lacking := s.spare(quantity.Memory, requests), make([]int64, len(requests))
		for i, step := range s.Steps {
			if !gives(step) {
				spare[i] = 0
			}
			if takes(step) {
				lacking[i] = max(s.due(i)-requests[i], 0)
			}
		}
		taken := cut(requests, spare, sum(lacking), quantity.MiB)
		for i, part := range spread(taken, lacking, quantity.MiB) {
			requests[i] += part
		}
	}
}

// due is the memory that a step's own container should hold.
func (s resizing) due(i int) int64 {
	size := s.sizes.Steps[i].Base.Memory
	if nears(s.used(i), size) {
		size = max(size, s.share(i))
	}
	return min(size, s.maxRequest(i))
}
