package schedule

import (
	"cmp"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// This file reports a stage, and decides how a pod goes.

// Removal is how a pod goes, if there is one.
type Removal struct {
	// Mark first has the pod's record say that it is ended, or other runners would take its deletion for the loss of the stage.
	Mark bool
	// Grace is how long to wait for its containers to stop. With none, they get the kubelet's minimum of two seconds.
	Grace time.Duration
	// Return comes once the pod is gone.
	Return ClaimReturn
}

// stopWithin bounds the wait for a pod's containers to heed SIGTERM. A pod on a dead node never does.
const stopWithin = 7 * time.Second

// removal is gentle in any case where a step may write to the cache, as only its end shows that the claim can be lent again.
func (t *transition) removal(mark, gentle bool) Removal {
	removal := Removal{Mark: mark, Return: t.pod.cache.giveBack()}
	switch pod := t.facts.Pod; {
	case pod.HasFault:
	case t.pod.cache.mayWrite() && pod.HasNode:
		removal.Grace = lastStatusWithin
	case gentle && pod.HasRunStep:
		removal.Grace = stopWithin
	}
	return removal
}

// removePod makes way for another pod. A reason that is not empty is counted.
func (t *transition) removePod(reason failure.Reason, after time.Duration) {
	t.do(RemovePod{Removal: t.removal(true, false), Reason: reason, After: after})
}

func (PodRemoved) apply(t *transition) {
	unsaved := t.unsaved || t.Record.Pod != nil
	t.Record.Fallbacks = t.Record.Fallbacks.With(t.pod.fallback)
	t.Record.Pod, t.pod, t.unsaved = nil, podState{number: t.pod.number + 1}, false
	t.Record.Rerun.MayLag = false // that was a doubt about this pod's steps
	t.do(ForgetPod{})
	t.leaveWait(timeline.Lost, timeline.API)
	var next Action = Replan{}
	if t.Record.Queue != "" {
		next = AwaitTurn{}
	}
	switch {
	case t.phase == retiring:
		t.proceed(Reload{})
	case unsaved:
		t.saveBefore(next)
	default:
		t.proceed(next)
	}
}

// finish reports first and cleans up after, so that the record outlives any crash before the report.
func (t *transition) finish() {
	if t.Record.Rerun.Due != nil {
		t.towardsRerun(Retire{})
		return
	}
	t.phase, t.Record.Times.Ended = reporting, cmp.Or(t.Record.Times.Ended, t.now())
	report := ReportStage{Result: t.outcome()}
	if !t.pod.cache.mayWrite() {
		report.Return, report.SaveFirst = t.pod.cache.giveBack(), t.hasSkippedCacheStep()
	}
	t.do(report)
}

func (e Reported) apply(t *transition) {
	if e.Returned {
		t.pod.cache.claim = Claim{}
	}
	if e.Failed && t.leaving && t.facts.Findable {
		t.end(HandOver{})
		return
	}
	var cut failure.Reason
	if t.Record.Stop != nil {
		cut = t.stop.Reason
	}
	status := t.outcome().Status
	failed := (status == drone.StatusFailing || status == drone.StatusError) && cut != failure.Orphaned
	// A pod that has no node would still get one, and start its first steps.
	if pod := t.facts.Pod; failed && t.rules.KeepFailed > 0 && pod.HasNode && !pod.IsDeleted {
		kept := t.pod.cache.giveBack()
		kept.Outcome.Kept = true
		t.end(KeepPod{For: t.rules.KeepFailed, Return: kept})
		return
	}
	t.cleanUp(cut.IsServersOrder() || cut == failure.Timeout || cut == failure.StepFailed)
}

func (t *transition) cleanUp(gentle bool) {
	t.end(CleanUp{Removal: t.removal(t.facts.PodIsWatched, gentle)})
}
