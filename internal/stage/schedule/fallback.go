package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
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
	// lost is a pod that failed, was taken away, or was refused by its node before its first step.
	lost
	// cacheUnusable is a pod that may start without its cache's claim.
	cacheUnusable
)

const maxRetryPause = 15 * time.Second

func (t *transition) notStarted(how setback, fault *failure.Failure) {
	if how == quotaFull && !fault.HeldByBuilds {
		t.admission.stalledSince = cmp.Or(t.admission.stalledSince, t.facts.Now)
	} else {
		t.admission.stalledSince = 0
	}
	next := t.fallbackAfter(how, fault)
	switch {
	case next.Kind != "":
		t.fallBack(fault, next)
	case !t.mayGoOnAfter(fault):
	case how == quotaFull, how == behindInQueue:
		t.joinQueue(fault)
	default:
		t.giveUp(fault)
	}
}

// mayGoOnAfter ends the stage, or hands it over, unless it can have another pod.
func (t *transition) mayGoOnAfter(fault *failure.Failure) bool {
	if t.phase != starting || t.leave() {
		return false
	}
	t.lastFault = fault
	if t.stop != nil || t.outline == nil || !t.facts.MayReplace {
		t.giveUp(fault)
		return false
	}
	return true
}

// fallbackAfter gives one with no Kind if no other pod is worth a try now.
func (t *transition) fallbackAfter(how setback, fault *failure.Failure) record.Fallback {
	if t.outline == nil {
		return record.Fallback{}
	}
	taken := t.Record.Fallbacks
	ceiling, canCut := t.lowerCeiling(t.scarceIn(fault)...)
	mayRetry := taken.Count(record.NewPod) < t.rules.PodRetries
	// A quota that no build holds may be full for good, as a node is beside its DaemonSets.
	since := t.admission.stalledSince
	isStalled := how == quotaFull && !fault.HeldByBuilds && (t.isOnTrial() || time.Duration(t.facts.Now-since)*time.Second >= t.rules.StartTimeout)
	switch {
	case how == cacheUnusable:
		return record.Fallback{Kind: record.NoCache, Cause: fault.Cause}
	case how == refused && t.canKeepWithin(fault.DefaultLimit):
		return record.Fallback{Kind: record.Limited, Limit: fault.DefaultLimit}
	case how == refused && t.outline.Learned && !taken.Has(record.Unlearned):
		return record.Fallback{Kind: record.Unlearned}
	case t.canPeak() && slices.Contains([]setback{overQuota, quotaFull, behindInQueue}, how):
		return record.Fallback{Kind: record.Peak}
	// A node also refuses a pod while it is only full, so the same pod is tried first.
	case canCut && (how == overQuota || how == lost && (fault.ExceedsNode || !mayRetry)):
		return record.Fallback{Kind: record.Ceiling, Ceiling: ceiling}
	case isStalled && canCut:
		return record.Fallback{Kind: record.Trial, Ceiling: ceiling}
	case isStalled && t.isOnTrial():
		return record.EndOfTrial()
	case how == lost && mayRetry:
		return record.Fallback{Kind: record.NewPod}
	}
	return record.Fallback{}
}

// canKeepWithin reports whether a default limit is news, and the runner may have chosen the request that exceeds it.
func (s State) canKeepWithin(limit quantity.Amounts) bool {
	known := s.Record.Fallbacks.DefaultLimit()
	return known.Or(limit) != known && (s.outline.Sizes.Learn == sizing.Apply || s.Record.Rerun.IsRerun())
}

// scarceIn gives the resource that a quota or a node has named, if a lower request can help.
func (s State) scarceIn(fault *failure.Failure) []quantity.Resource {
	if scarce := fault.Scarce; scarce.Resource != "" && (!scarce.Limits || s.outline.LimitsFollowRequests) {
		return []quantity.Resource{scarce.Resource}
	}
	return nil
}

// canPeak and lowerCeiling also ask the record, as the outline is still the last pod's if that could not be written since.
func (s State) canPeak() bool { return s.outline.CanShrink && !s.Record.Fallbacks.Has(record.Peak) }

// lowerCeiling gives the ceiling of a pod that asks for less of what is lacking, if there can be one.
func (s State) lowerCeiling(lacks ...quantity.Resource) (ceiling quantity.Amounts, isLower bool) {
	ceiling = s.Record.Fallbacks.Ceiling()
	for _, r := range lacks {
		if next, now := s.outline.Smaller.Get(r), ceiling.Get(r); next > 0 && (now == 0 || next < now) {
			ceiling.Set(r, next)
			isLower = true
		}
	}
	return ceiling, isLower
}

// fallBack replaces a pod in which no step has begun.
func (t *transition) fallBack(fault *failure.Failure, next record.Fallback) {
	if !t.mayGoOnAfter(fault) {
		return
	}
	if words := t.describe(fault, next); words != "" {
		t.tell(words)
	}
	var pause time.Duration
	if next.Kind == record.NewPod { // the old pod stays during the pause, as without a Lease it has the stage's only record
		pause = min(time.Second<<min(t.Record.Fallbacks.Count(record.NewPod), 4), maxRetryPause)
	}
	t.pod.fallback, t.unsaved, t.admission.stalledSince = next, true, 0
	t.removePod(fault.Reason, pause)
}

// describe is silent about each further cut, and about the cache, of which the next pod's log tells.
func (s State) describe(fault *failure.Failure, next record.Fallback) string {
	const keeps = "gives up guesses and margins, and keeps what was measured or written."
	taken := s.Record.Fallbacks
	switch {
	case next.Kind == record.NewPod:
		return fmt.Sprintf("%s No step has begun, so the runner is trying a new pod (%d of %d).", fault.Cause, taken.Count(record.NewPod)+1, s.rules.PodRetries)
	case next.Kind == record.Limited:
		return fault.Cause + "\nA new pod keeps the sizes that nobody wrote within the namespace's default limit."
	case next.Kind == record.Unlearned:
		return fault.Cause + "\nA new pod does without the learned and guessed sizes, and reserves what the pipeline writes."
	case next.Kind == record.Peak && s.outline.ReserveIsSet:
		return fault.Cause + "\nA new pod reserves the peak of the steps instead of their sum."
	case next.Kind == record.Peak:
		return fault.Cause + "\nA new pod reserves the peak of the steps instead of their sum. To skip this first try, add to the pipeline: resources: {reserve: peak}"
	case next == record.EndOfTrial():
		return "no smaller pod has found room either, so the stage goes on waiting at its right size."
	case next.Kind == record.Trial && !taken.Has(record.Trial):
		return fault.Cause + "\nNo other build is in its way, so it may never fit. The runner is trying a smaller pod, which " + keeps
	case next.Kind == record.Ceiling && !taken.Has(record.Ceiling):
		return fault.Cause + "\nThe pod is too large, so the runner is trying a smaller one, which " + keeps
	}
	return ""
}
