package schedule

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// This file decides how long a pod waits for a node. Full nodes are a queue, which only the repository's timeout ends.
//
// A pod can also be refused for ever by nodes that only seem full, as beside their DaemonSets. So one that has had no
// build in its way for a whole start timeout goes on trial: smaller pods follow at once, and the first that gets a
// node stays. If none does, size is not the obstacle, and the stage waits again at its right size.
//
// The scheduler gives room to any pod that fits, and tries the newest soonest. So a pod that later builds still pass
// after a whole start timeout is overdue: other stages for its nodes hold back until it has one, for as long again at most.

// podWait is what the looks at a pod have shown. Its times count from the first look.
type podWait struct {
	verdict failure.Verdict
	// fits means that a node has been known to be large enough, and placed that the pod has one.
	fits, placed bool
	// fitsInBuildsPlace means that builds have held enough of one node for the pod, and some have held a node ever since.
	fitsInBuildsPlace bool
	// anotherHasWaited is that of the last look.
	anotherHasWaited bool
	// trialAt and giveUpAt are 0 until something has put them off.
	trialAt, giveUpAt time.Duration
	// buildsSeen is when another build last held a node.
	buildsSeen time.Duration
}

// looksPerTimeout is how often a waiting pod looks at the other builds within a start timeout.
const looksPerTimeout = 50

func (w podWait) isQueued() bool {
	return w.verdict == failure.OnlyFull || w.verdict == failure.FullOrTooSmall
}

// observe puts off a trial and the end of the wait for as long as there is reason to hope.
func (t *transition) observe(seen failure.StartStatus) {
	w, others, later := &t.pod.wait, seen.Neighbours, seen.Waited+t.rules.StartTimeout
	w.verdict, w.anotherHasWaited = seen.Fit.Verdict, seen.AnotherHasWaited
	namesResource := len(seen.Fit.Lacks) > 0
	w.fits = w.fits || namesResource && (w.verdict == failure.OnlyFull || others.HoldEnough)
	if w.fits && namesResource { // the large node may be under pressure by now, which the scheduler does not tell from a lasting taint
		w.verdict = failure.OnlyFull
	}
	w.fitsInBuildsPlace = others.HoldEnough || w.fitsInBuildsPlace && others.Any
	if others.Any {
		w.buildsSeen = seen.Waited
	}
	// Later builds are no reason to wait, unless they show that the pod would fit: a busy cluster always has some.
	if others.HoldEnough || !t.isOnTrial() && (others.Earlier || w.verdict == failure.OnlyFull && !namesResource) {
		w.trialAt = later
	}
	if w.verdict == failure.OnlyFull || w.verdict == failure.FullOrTooSmall && others.Any || seen.HasNode && !w.placed {
		w.giveUpAt = later
	}
	w.placed = seen.HasNode
}

func (s State) isOnTrial() bool { return s.Record.Fallbacks.Has(record.Trial) }

// giveUpAt is when the wait for the pod's start ends, unless a later look puts that off.
func (s State) giveUpAt() time.Duration { return cmp.Or(s.pod.wait.giveUpAt, s.rules.StartTimeout) }

// autoscalerWait is how long a pod waits for a node that is larger than those there are. A stage does so once, unless another just has.
func (s State) autoscalerWait() time.Duration {
	if s.Record.Fallbacks.HaveWaited() || s.pod.wait.anotherHasWaited {
		return 0
	}
	return min(s.rules.ReserveWait, s.rules.StartTimeout)
}

// nextFallback is what follows the pod if it still has no node at the given time. Its Kind is empty if nothing does.
func (s State) nextFallback(fit failure.Fit) (next record.Fallback, at time.Duration) {
	w := s.pod.wait
	if s.outline == nil || w.placed {
		return record.Fallback{}, 0
	}
	ceiling, canCut := s.lowerCeiling(fit.Lacks...)
	switch {
	case w.verdict == failure.NoVerdict && s.canPeak():
		return record.Fallback{Kind: record.Peak, Waited: true}, s.giveUpAt()
	case w.verdict == failure.NoVerdict:
	case s.canPeak():
		return record.Fallback{Kind: record.Peak, Waited: true}, s.autoscalerWait()
	case s.isOnTrial() && canCut:
		return record.Fallback{Kind: record.Trial, Ceiling: ceiling, Waited: true}, w.trialAt
	case s.isOnTrial():
		return record.EndOfTrial(), w.trialAt
	case w.verdict == failure.NodesTooSmall && canCut:
		return record.Fallback{Kind: record.Ceiling, Ceiling: ceiling, Waited: true}, s.autoscalerWait()
	case w.isQueued() && canCut:
		return record.Fallback{Kind: record.Trial, Ceiling: ceiling, Waited: true}, cmp.Or(w.trialAt, s.rules.StartTimeout)
	}
	return record.Fallback{}, 0
}

// awaitStart goes on with a pod that has not started, and still may.
func (t *transition) awaitStart(e PodSeen) {
	w := t.pod.wait
	next, at := t.nextFallback(e.Fit)
	hasNext := next.Kind != "" && e.Slow.Reason == failure.Unschedulable // no smaller pod helps one that lacks a volume
	isDue, isOutdated := hasNext && e.Waited >= at, t.isOutdated(e)
	switch {
	case (isDue || isOutdated) && !e.Refreshed: // a pod that has a node by now may have begun a step
		t.proceed(WatchPod{Refresh: true})
	case isOutdated:
		t.replaceOutdated(e)
	// The smallest pod finds no room on nodes without builds, and nothing says that any node is large enough.
	case isDue && next == record.EndOfTrial() && w.verdict == failure.FullOrTooSmall && w.giveUpAt == 0:
		t.notStarted(fatal, e.Slow)
	case isDue:
		t.fallBack(e.Slow, next)
	case e.Waited >= t.giveUpAt():
		t.notStarted(fatal, e.Slow)
	default:
		until := t.giveUpAt()
		if hasNext {
			until = min(until, at)
		}
		if w.isQueued() {
			until = min(until, e.Waited+t.rules.StartTimeout/looksPerTimeout)
		}
		t.noteWait(e)
		isOverdue := w.isQueued() && w.fitsInBuildsPlace && e.Neighbours.Later && e.Waited >= t.rules.StartTimeout
		t.proceed(WatchPod{Until: until, Quiet: w.isQueued(), Overdue: isOverdue})
	}
}

// mayHoldBack is true only once, as the overdue pod may wait for a long build on one node while others are free.
// A stage with no Lease and no pod would not outlive its runner, and the first in a quota's queue would hold up all of that.
func (t *transition) mayHoldBack() bool {
	return !t.admission.heldBack && t.facts.Findable && t.Record.Queue == ""
}

func (t *transition) letOverdueGoFirst() {
	why := failure.BehindOverdue()
	if !t.mayGoOnAfter(why) {
		return
	}
	t.admission.heldBack, t.waitsFor = true, why.Cause
	t.enter(timeline.Node, why.Cause)
	t.tell(why.Cause + " The stage is waiting its turn.")
	t.do(AwaitOverdue{Within: t.rules.StartTimeout})
}

// mayRenewPod is false of a pod whose first steps must not run twice, as a node may take it just as it is removed.
func (s State) mayRenewPod() bool {
	return s.pod.wait.isQueued() && s.Record.Rerun.IsPossible() && s.outline != nil
}

// isOutdated reports whether the builds that have ended during the wait have left a warm cache, or call for a pod that differs by over an eighth.
func (t *transition) isOutdated(e PodSeen) bool {
	if !t.mayRenewPod() || !t.facts.MayReplace || t.facts.Pod.HasNode {
		return false
	}
	now := t.outline.Sizes.Total.Memory
	return e.WarmClaimIsFree || e.NextMemory > 0 && max(e.NextMemory-now, now-e.NextMemory) > now/8
}

func (t *transition) replaceOutdated(e PodSeen) {
	if !t.mayGoOnAfter(e.Slow) {
		return
	}
	if !e.WarmClaimIsFree { // the next pod tells of its cache and its sizes when it starts
		t.tell(fmt.Sprintf("by the builds that have ended meanwhile, the pod needs %s of memory, so the stage now waits at that size.", quantity.FormatBytes(e.NextMemory)))
	}
	t.unsaved, t.triedWarmClaim = true, t.triedWarmClaim || e.WarmClaimIsFree
	t.removePod("", 0)
}

// noteWait tells of a queue once, and keeps what the stage waits for.
func (t *transition) noteWait(e PodSeen) {
	switch {
	case t.pod.wait.isQueued():
		t.waitsFor = e.NoRoom.Cause
	case e.HasNode:
		t.waitsFor = ""
	default:
		t.waitsFor = e.Slow.Cause
	}
	if t.pod.wait.isQueued() && !t.toldOfFullNodes {
		t.toldOfFullNodes = true
		t.tell(e.NoRoom.Cause + " The stage is waiting its turn.")
	}
}
