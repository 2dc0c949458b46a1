package schedule

import (
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// This file follows a pod's start, and decides how to be sure that no step has begun in one that is given up.

type (
	// WatchPod is a job. It tells how the pod's start stands: at once the first time, and
	// later when that may have changed, or when the pod has waited for Until in all.
	WatchPod struct {
		action
		Until time.Duration
		// Quiet keeps the scheduler's words out of the log.
		Quiet bool
		// Overdue has the pod tell other stages to let it go first.
		Overdue bool
		// Refresh writes the pod in place of any wait, as the answer has its true state.
		Refresh bool
	}
	// ShowSizes gives the lead step's log the pod's sizes, unless it has those.
	ShowSizes struct{ action }
	// AwaitLastStatus is a job. It waits for at most Within until the kubelet shows whether a step has run.
	AwaitLastStatus struct {
		action
		// Delete deletes the pod first, with its grace period.
		Delete bool
		Within time.Duration
	}
)

type (
	// PodSeen answers WatchPod.
	PodSeen struct {
		failure.StartStatus
		Refreshed bool
		// NextMemory is what a pod would reserve if it were made now, or 0. It is known only while the scheduler refuses this one.
		NextMemory int64
		// WarmClaimIsFree is known only then too, and if the stage CouldUseWarmClaim.
		WarmClaimIsFree bool
	}
	// LastStatus answers AwaitLastStatus.
	LastStatus struct{ NothingRan bool }
)

// lastStatusWithin is how long the kubelet gets to report a stopped pod, where a build or a cache
// is lost without that. It takes a few seconds on an idle node, and well over ten on a busy one.
const lastStatusWithin = 40 * time.Second

func (e PodSeen) apply(t *transition) {
	if t.phase != starting {
		return
	}
	t.observe(e.StartStatus)
	if !e.Started && e.Fault == nil {
		t.timeStart(e)
	}
	switch {
	case t.isHeldUpByCache(e.StartStatus):
		t.dropCache(e)
	case e.Fault != nil:
		t.podFailedAtStart(e.Fault)
	case e.Started:
		t.podStarted()
	case e.Hopeless != nil:
		t.notStarted(fatal, e.Hopeless)
	default:
		t.awaitStart(e)
	}
}

func (t *transition) podStarted() {
	t.do(ShowSizes{})
	if t.pod.adopted {
		t.survey()
		return
	}
	t.enter(timeline.Work, "")
	t.tellOfCache()
	t.phase = running
}

// podFailedAtStart allows a new pod only on proof. A first step starts without the runner, and may run for long before any status shows it.
func (t *transition) podFailedAtStart(fault *failure.Failure) {
	switch fault.Reason {
	case failure.StartFailed, failure.Timeout, failure.Refused, failure.Unconfinable:
		t.notStarted(fatal, fault)
	case failure.NodeLost: // no later status will come
		t.awaitLastStatus(fault, AwaitLastStatus{})
	default:
		t.awaitLastStatus(fault, AwaitLastStatus{Within: lastStatusWithin})
	}
}

func (t *transition) awaitLastStatus(fault *failure.Failure, job AwaitLastStatus) {
	t.lastFault = fault
	t.enter(timeline.Lost, fault.Cause)
	t.do(job)
}

func (e LastStatus) apply(t *transition) {
	switch fault := t.lastFault; {
	case fault.Reason == failure.Cache && e.NothingRan:
		t.missCache(fault)
	case fault.Reason == failure.Cache:
		t.notStarted(fatal, failure.StuckWithCache(fault))
	case !e.NothingRan:
		t.notStarted(fatal, fault)
	default:
		t.notStarted(lost, fault)
	}
}

// isHeldUpByCache reports whether a pod is better off without its cache's claim.
func (s State) isHeldUpByCache(seen failure.StartStatus) bool {
	// The claim can have caused only these faults: an init container that failed, also in a user namespace, and the node's refusal of the pod.
	isUnmappable := seen.Fault != nil && seen.Fault.Reason == failure.Unconfinable && seen.Cache.Cause == failure.ClaimBroken
	otherFault := seen.Fault != nil && seen.Fault.Reason != failure.StartFailed && seen.Fault.Reason != failure.Rejected && !isUnmappable
	if seen.Started || otherFault || seen.Cache.Why == nil {
		return false
	}
	delay := seen.Cache.For
	if seen.Cache.Cause == failure.NodesFull { // behind other builds, a pod without the claim would wait too
		delay = min(delay, seen.Waited-s.pod.wait.buildsSeen)
	}
	return seen.Waited >= s.giveUpAt() || delay >= s.patienceForCache(seen.Cache)
}

// A pod waits longer for full nodes, as an autoscaler may be adding one that can use the claim.
// One that is tied down waits little, as nothing is on its way.
const fullNodesFactor, tiedDownDivisor = 6, 6

func (s State) patienceForCache(delay failure.CacheDelay) time.Duration {
	switch {
	case delay.Cause == failure.ClaimBroken:
		return 0
	case delay.Cause == failure.Unexplained:
		return s.rules.StartTimeout
	case delay.Cause == failure.NodesFull:
		return s.rules.CacheWait * fullNodesFactor
	// After full nodes, the one with room may be new, and lack only the labels that its volume driver is about to set.
	case delay.Cause == failure.TiedDown && !delay.AfterFullNodes:
		return s.rules.CacheWait / tiedDownDivisor
	}
	return s.rules.CacheWait
}

// dropCache gives up a pod that its claim holds up, once no step can have begun in it.
func (t *transition) dropCache(e PodSeen) {
	startsUnasked := func(step record.Step) bool { return !step.Waits() && step.Name != plan.CloneStep }
	switch {
	case e.Fault == nil && !e.HasNode && !e.Refreshed:
		t.proceed(WatchPod{Refresh: true})
	case e.Fault == nil && e.HasNode && slices.ContainsFunc(t.Record.Steps, startsUnasked):
		t.awaitLastStatus(e.Cache.Why, AwaitLastStatus{Delete: true, Within: lastStatusWithin})
	default:
		t.missCache(e.Cache.Why)
	}
}
