package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// This file decides what follows a pod that did not start.

// setback is the way in which a pod did not start. After all but fatal, no step has begun in it.
type setback int

const (
	// fatal means that a step may have begun, or that no other pod would fare better.
	fatal setback = iota
	// refused is a pod that the API server did not store, as for a LimitRange that the runner may not read.
	refused
	// overQuota is a pod that is larger than the whole quota.
	overQuota
	// quotaFull is a pod that lacks room in the quota, and behindInQueue one that other stages come before.
	quotaFull
	behindInQueue
	// noRoom is a pod for which the scheduler found no node, and unscheduled one of which it said nothing in time.
	noRoom
	unscheduled
	// tooLargeForNode is a pod that its node refused for its requests.
	tooLargeForNode
	// lost is a pod that failed or was taken away before its first step.
	lost
	// cacheUnusable is a pod that may start without its cache's claim.
	cacheUnusable
)

const maxRetryPause = 15 * time.Second

func (t *transition) notStarted(how setback, fault *failure.Failure) {
	if t.phase != starting || t.leave() {
		return
	}
	t.lastFault = fault
	if how == quotaFull {
		t.admission.firstSince = cmp.Or(t.admission.firstSince, t.facts.Now)
	} else {
		t.admission.firstSince = 0
	}
	if t.stop != nil || t.outline == nil || !t.facts.MayReplace {
		t.giveUp(fault)
		return
	}
	smaller, retries := t.smallerAfter(how), t.Record.Fallbacks.Count(record.NewPod)
	switch {
	case how == cacheUnusable: // the next pod's log says why
		t.replacePod(fault, 0, record.Fallback{Kind: record.NoCache, Cause: fault.Cause})
	case len(smaller) > 0:
		t.tell(fault.Cause + t.describe(smaller))
		t.replacePod(fault, 0, smaller...)
	case how == quotaFull, how == behindInQueue:
		t.joinQueue(fault)
	case (how == lost || how == tooLargeForNode) && retries < t.rules.PodRetries:
		t.tell(fmt.Sprintf("%s No step has begun, so the runner is trying a new pod (%d of %d).", fault.Cause, retries+1, t.rules.PodRetries))
		// The old pod stays during the pause, as without a Lease it has the stage's only record.
		t.replacePod(fault, min(time.Second<<min(retries, 4), maxRetryPause), record.Fallback{Kind: record.NewPod})
	default:
		t.giveUp(fault)
	}
}

// smallerAfter takes both ways to a smaller pod at once where it can, so that learning adds no second wait for a node.
func (t *transition) smallerAfter(how setback) (smaller record.Fallbacks) {
	// A full quota is likely to have room soon, so a pod waits for a while with its learned sizes.
	waitedLong := how == quotaFull && time.Duration(t.facts.Now-t.admission.firstSince)*time.Second >= t.rules.ReserveWait
	if t.outline.Learned && (waitedLong || slices.Contains([]setback{refused, overQuota, noRoom, tooLargeForNode}, how)) {
		smaller = append(smaller, record.Fallback{Kind: record.Unlearned})
	}
	if t.outline.CanShrink && slices.Contains([]setback{overQuota, quotaFull, behindInQueue, noRoom, unscheduled}, how) {
		smaller = append(smaller, record.Fallback{Kind: record.Peak})
	}
	// The outline is still the last pod's if the record could not be written since.
	return slices.DeleteFunc(smaller, func(fallback record.Fallback) bool { return t.Record.Fallbacks.Has(fallback.Kind) })
}

func (s State) describe(smaller record.Fallbacks) (lines string) {
	if smaller.Has(record.Unlearned) {
		lines += "\nA new pod does without the learned sizes and the images' defaults, and reserves what the pipeline writes."
	}
	if smaller.Has(record.Peak) {
		lines += "\nA new pod reserves the peak of the steps instead of their sum."
	}
	if smaller.Has(record.Peak) && !s.outline.ReserveIsSet {
		lines += " To skip this first try, add to the pipeline: resources: {reserve: peak}"
	}
	return lines
}

func (t *transition) replacePod(fault *failure.Failure, after time.Duration, fallbacks ...record.Fallback) {
	t.pod.fallbacks, t.unsaved = fallbacks, true
	t.removePod(fault.Reason, after)
}
