package schedule

import (
	"cmp"
	"slices"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// This file takes a stage from its acceptance to a pod on a node.

func (Began) apply(t *transition) {
	t.beginTimes()
	t.do(t.firstLoad())
}

func (e Loaded) apply(t *transition) {
	if t.phase != loading {
		return
	}
	t.do(UseLoaded{})
	if e.Repo != nil {
		t.Record.Build = e.Build
		t.joinRepo(*e.Repo)
	}
	if t.inherited && !e.Obsolete && !e.Draining {
		t.do(SaveNow{}) // the next successor needs the version that this one has confirmed
	}
	switch {
	case e.Obsolete:
		t.cleanUp(false)
	case t.Record.Rerun.IsRerun() && t.leave():
	case e.Draining && !t.inherited && !t.Record.Rerun.IsRerun():
		t.end(HandBack{})
	case e.Draining && t.facts.Findable:
		t.end(HandOver{})
	case len(t.Record.Steps) == 0:
		t.begin(e)
	default:
		t.carryOn(e)
	}
}

// begin announces the steps first, because the server tells their IDs only once and the pod has to carry them.
func (t *transition) begin(e Loaded) {
	t.Record.Stage = e.Stage
	if e.Stop != nil {
		t.halt(e.Stop)
	}
	if t.stop != nil {
		t.abort(t.stop)
		t.finish()
		return
	}
	t.Record.Timeout, t.Record.BuildStatus = e.Outline.Timeout, e.Outline.BuildStatus
	t.Record.Steps, t.steps = slices.Clone(e.Outline.Steps), make([]progress, len(e.Outline.Steps))
	t.useOutline(*e.Outline)
	t.phase = announcing
	if len(t.steps) == 0 {
		t.finish()
		return
	}
	t.do(Announce{})
}

func (e Announced) apply(t *transition) {
	if t.phase == announcing {
		t.Record.Times = t.Record.Times.Enter(timeline.API, t.now(), "")
		Confirmed(e).apply(t)
		if t.Record.Rerun.IsRerun() {
			t.denyLate(t.Record.Rerun.LastLoss())
		}
		t.startPod(t.admit())
	}
}

// startPod shows the lead step as running, because the server shows only a running step's log and the waits belong in one.
func (t *transition) startPod(first Action) {
	lead := t.Lead()
	t.phase = running
	if lead == 0 {
		return
	}
	result := t.step(lead).Result
	if result.Status == drone.StatusPending {
		result = record.Result{Status: drone.StatusRunning, Started: t.facts.Now}
	}
	t.phase = starting
	t.setResult(lead, result)
	t.do(OpenLog{Step: lead})
	t.proceed(first)
}

// proceed goes on to the next job of the start, unless the stage has to end or leave.
func (t *transition) proceed(job Action) {
	switch {
	case t.phase == retiring:
		t.towardsRerun(job)
	case t.phase != starting, t.leave():
	case t.stop != nil:
		t.giveUp(t.stop)
	default:
		t.do(job)
	}
}

func (t *transition) giveUp(why *failure.Failure) {
	t.abort(why)
	t.phase = running
	t.setQueue("")
}

func (t *transition) saveBefore(job Action) {
	t.afterSave = job
	t.proceed(Save{})
}

func (Saved) apply(t *transition) { t.proceed(t.afterSave) }

func (e PodCreated) apply(t *transition) {
	if t.isClaimOverdue() {
		t.notStarted(cacheUnusable, failure.WithoutCache("the pod took so long to make that another may have its claim"))
		return
	}
	t.Record.Pod, t.waitsFor = &e.Name, ""
	t.leaveWait(timeline.Quota, timeline.API)
	t.setQueue("")
	t.expectFirstWriters()
	t.saveBefore(CreateSecrets{SaveFirst: t.inherited})
}

func (SecretsCreated) apply(t *transition) {
	if t.phase == starting {
		t.do(WatchPod{}) // a pod that has started has steps to follow, even in a stage that is to end
	}
}

func (e Failed) apply(t *transition) {
	switch t.phase {
	case announcing:
		t.Record.Steps, t.steps = nil, nil
		if !t.leave() {
			t.giveUp(e.Fault)
		}
	case starting:
		t.startFailed(e.Fault)
	case retiring:
		if !t.leave() {
			t.final = cmp.Or(t.final, e.Fault)
			t.towardsRerun(nil)
		}
	}
}

// startFailed takes the failure of a request on the way to a pod.
func (t *transition) startFailed(fault *failure.Failure) {
	podRefused := fault.Reason == failure.Refused && t.Record.Pod == nil
	if fault.Reason == failure.Quota && !t.pod.adopted {
		t.pod.cache.writers = nil // no container starts without the pod's last Secret
	}
	if podRefused || fault.Reason == failure.Quota && t.Record.Pod == nil {
		t.pod.cache.unused = true
	}
	switch {
	case fault.QuotaFull:
		t.notStarted(quotaFull, fault)
	case fault.Reason == failure.Quota:
		t.notStarted(overQuota, fault)
	case podRefused && t.pod.cache.hasClaim() && !fault.AboveLimit: // if the claim is not why, the next pod is refused too
		t.notStarted(cacheUnusable, failure.WithoutCache("%s", fault.Cause))
	case podRefused:
		t.notStarted(refused, fault)
	default:
		t.notStarted(fatal, fault)
	}
}

func (e Planned) apply(t *transition) {
	if t.phase == starting {
		t.do(UsePlan{})
		t.useOutline(e.Outline)
		if !t.facts.MayReplace {
			t.halt(t.lastFault)
		}
		t.proceed(t.admit())
	}
}

// useOutline takes the outline of a new pod, whose steps keep their results and receipts.
func (t *transition) useOutline(outline Outline) {
	t.outline, t.Record.Secrets, t.Record.Masks, t.Record.Sizes = &outline, outline.Secrets, outline.Masks, outline.Sizes
	t.Record.Rerun.Max = outline.Reruns
	for i, step := range outline.Steps {
		step.Result, step.Receipt = t.Record.Steps[i].Result, t.Record.Steps[i].Receipt
		t.Record.Steps[i] = step
	}
	t.guardFirstSteps()
}
