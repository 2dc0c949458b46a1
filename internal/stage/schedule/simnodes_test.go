package schedule_test

import (
	"cmp"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// A pod with a history has the right size, and can be cut a rung at a time down to the measured one.
const writtenSize, measuredSize, rightSize, rung = 100, 200, 400, 100

// simNodes is what a pod runs into on its way to a node.
type simNodes struct {
	// room is the largest pod that the world's obstacle lets through. hidesSize means that the nodes or the quota only seem full to a larger one.
	room      int64
	hidesSize bool
	// fullUntil is when there is room for any pod. Until then, filler has it.
	fullUntil time.Time
	filler    filler
	// outdates is how many more times other builds change the right size of a pod that waits.
	outdates int
	// hasOverdue means that another stage's pod goes first while the nodes are full.
	hasOverdue bool
}

type filler int

const (
	earlierBuilds filler = iota
	// laterBuilds keep passing the pod, and are as large.
	laterBuilds
	otherPods
	passingTaint
)

func (w *world) drawNodes() {
	w.nodes = simNodes{room: pick[int64](w, measuredSize, measuredSize+rung), hidesSize: w.oneIn(2)}
	if w.oneIn(6) {
		w.nodes.fullUntil, w.nodes.filler = w.now.Add(w.upTo(3*startTimeout)), pick(w, earlierBuilds, laterBuilds, otherPods, passingTaint)
		w.nodes.outdates, w.nodes.hasOverdue = pick(w, 0, 0, 2), w.oneIn(5)
	}
}

func (w *world) areNodesFull() bool { return w.now.Before(w.nodes.fullUntil) }

func (w *world) isAnotherOverdue() bool { return w.nodes.hasOverdue && w.areNodesFull() }

// sizesAfter stands for the compiler.
func (w *world) sizesAfter(taken record.Fallbacks) *record.Sizes {
	if !w.learned || taken.Has(record.Unlearned) {
		return &record.Sizes{Total: quantity.Amounts{Memory: writtenSize}}
	}
	return &record.Sizes{Learn: sizing.Apply, Total: quantity.Amounts{Memory: max(cmp.Or(taken.Ceiling().Memory, rightSize), measuredSize)}}
}

func sizeOf(sizes *record.Sizes) int64 {
	if sizes == nil {
		return 0
	}
	return sizes.Total.Memory
}

// hinders reports whether a pod runs into the world's obstacle. A refusal is of any size that nobody wrote.
func (w *world) hinders(sizes *record.Sizes, obstacle failure.Reason) bool {
	return w.obstacle == obstacle && (sizeOf(sizes) > w.nodes.room || obstacle == failure.Refused && sizeOf(sizes) > writtenSize)
}

// schedulerSays fills in the status of a pod that has no node. Like the real one, it says nothing of a pod that it is about to place.
func (w *world) schedulerSays(pod *object, seen *failure.StartStatus) {
	memory := []quantity.Resource{quantity.Memory}
	switch tooLarge, by := w.hinders(pod.sizes, failure.Unschedulable), w.nodes.filler; {
	case w.areNodesFull() && by == passingTaint:
		seen.Fit = failure.Fit{Verdict: failure.OnlyFull}
	case tooLarge && !w.nodes.hidesSize:
		seen.Fit = failure.Fit{Verdict: failure.NodesTooSmall, Lacks: memory}
	case w.areNodesFull():
		seen.Fit = failure.Fit{Verdict: failure.OnlyFull, Lacks: memory}
		seen.Neighbours = failure.Neighbours{Any: by != otherPods, Earlier: by == earlierBuilds, HoldEnough: by == laterBuilds && !tooLarge}
	case tooLarge:
		seen.Fit = failure.Fit{Verdict: failure.OnlyFull, Lacks: memory}
	}
	switch w.planted {
	case waitsForLearnedPod:
		seen.Fit.Lacks = nil
	case overlooksBuilds:
		seen.Neighbours = failure.Neighbours{}
	case takesFullForSmall:
		seen.Fit.Verdict = min(seen.Fit.Verdict, failure.NodesTooSmall)
	}
	seen.NoRoom = failure.New(failure.Unschedulable, "no node has room.", "")
}

// checkSize comes when a pod is made.
func (w *world) checkSize(size int64) {
	// Nothing tells nodes that other pods have filled for a whole start timeout from ones that are too small.
	mayBeTooLarge := w.nodes.filler == otherPods && w.now.Sub(time.Unix(1_000_000, 0)) >= startTimeout
	switch {
	case !w.learned || w.obstacle == failure.Refused:
	case size < measuredSize:
		w.violate("a pod of %d is below the measured need", size)
	case size < rightSize && w.obstacle == "" && !mayBeTooLarge:
		w.violate("a pod is cut to %d, though it only has to wait", size)
	case size < w.nodes.room && !w.nodes.hidesSize && !mayBeTooLarge:
		w.violate("a pod is cut to %d, though one of %d would fit", size, w.nodes.room)
	}
}
