package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// This file takes a stage from its acceptance to a pod on a node.

func (e Loaded) apply(t *transition) {
	switch {
	case t.phase != loading:
	case e.Obsolete:
		t.end(CleanUp{})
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
	t.adopt(*e.Outline)
	t.phase = announcing
	if len(t.steps) == 0 {
		t.finish()
		return
	}
	t.do(Announce{})
}

func (e Announced) apply(t *transition) {
	if t.phase == announcing {
		Confirmed(e).apply(t)
		t.do(SaveSoon{})
		if earlier := t.Record.Rerun.Earlier; len(earlier) > 0 {
			t.denyLate(earlier[len(earlier)-1])
		}
		t.startPod(CreatePod{})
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
	t.phase, t.Record.Queue = running, ""
}

func (t *transition) saveBefore(job Action) {
	t.afterSave = job
	t.proceed(Save{})
}

func (Saved) apply(t *transition) { t.proceed(t.afterSave) }

func (Admitted) apply(t *transition) { t.proceed(CreatePod{}) }

func (e PodCreated) apply(t *transition) {
	t.Record.Pod, t.Record.Queue = &e.Name, ""
	t.saveBefore(t.placePod())
}

func (t *transition) placePod() PlacePod {
	return PlacePod{Impatient: t.outline != nil && (t.outline.CanShrink || t.outline.Learned)}
}

func (PodPlaced) apply(t *transition) {
	switch {
	case t.phase != starting:
	case t.adopted:
		t.survey()
	default:
		t.phase = running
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
		t.retry(e.Fault)
	case retiring:
		if !t.leave() {
			t.final = cmp.Or(t.final, e.Fault)
			t.towardsRerun(nil)
		}
	}
}

// retry decides what follows a pod that did not start.
func (t *transition) retry(fault *failure.Failure) {
	lead := t.Lead()
	t.lastFault = fault
	if fault.Reason != failure.Quota || fault.Behind {
		t.firstSince = 0
	} else {
		t.firstSince = cmp.Or(t.firstSince, t.facts.Now)
	}
	switch tooLarge := fault.Reason == failure.Quota || fault.Reason == failure.Unschedulable; {
	case t.leave():
	case t.stop != nil, t.outline == nil, !t.facts.MayReplace:
		t.giveUp(fault)
	case fault.Reason == failure.Cache && fault.Retry: // the next pod has no claim, and its log says why
		t.do(RemovePod{Reason: fault.Reason})
	case t.fallbackAfter(fault) != fallback{}:
		t.smaller = t.fallbackAfter(fault)
		t.do(Note{Step: lead, Text: fault.Cause + t.smaller.lines(t.outline)})
		t.do(RemovePod{Reason: fault.Reason})
	case fault.Reason == failure.Quota && fault.Retry:
		t.wait(fault)
	case tooLarge, !fault.Retry, t.Record.Retries >= t.rules.PodRetries:
		t.giveUp(fault)
	default:
		t.Record.Retries++
		t.do(Note{Step: lead, Text: fmt.Sprintf("%s No step has begun, so the runner is trying a new pod (%d of %d).", fault.Cause, t.Record.Retries, t.rules.PodRetries)})
		// The old pod stays during the pause, as without a Lease it has the stage's only record.
		t.do(RemovePod{Reason: fault.Reason, After: min(time.Second<<min(t.Record.Retries-1, 4), 15*time.Second)})
	}
}

// fallback is the ways in which a new pod is smaller than one that found no room.
type fallback struct{ unlearned, peak bool }

// fallbackAfter takes both ways at once where it can, so that learning adds no second wait for a node.
func (t *transition) fallbackAfter(fault *failure.Failure) fallback {
	var tooLarge bool
	switch fault.Reason {
	case failure.Quota:
		// A full quota is likely to have room soon, and a smaller pod would not pass the stages before it.
		tooLarge = !fault.Retry || !fault.Behind && time.Duration(t.facts.Now-t.firstSince)*time.Second >= t.rules.ReserveWait
	case failure.Unschedulable:
		tooLarge = fault.Retry
	case failure.Rejected:
		tooLarge = fault.Retry && fault.TooLarge
	case failure.Refused:
		tooLarge = t.Record.Pod == nil // as by a LimitRange that the runner may not read
	default:
	}
	return fallback{
		unlearned: tooLarge && t.outline.Learned,
		peak:      t.outline.CanShrink && (fault.Reason == failure.Quota || fault.Reason == failure.Unschedulable),
	}
}

func (f fallback) lines(outline *Outline) (lines string) {
	if f.unlearned {
		lines += "\nA new pod does without the learned sizes and the images' defaults, and reserves what the pipeline writes."
	}
	if f.peak {
		lines += "\nA new pod reserves the peak of the steps instead of their sum."
	}
	if f.peak && !outline.ReserveIsSet {
		lines += " To skip this first try, add to the pipeline: resources: {reserve: peak}"
	}
	return lines
}

// wait joins the queue for a full quota. A pod whose Secret was refused holds a share of that quota, so it goes.
func (t *transition) wait(fault *failure.Failure) {
	removal := RemovePod{}
	if !t.queued {
		t.do(Note{Step: t.Lead(), Text: fault.Cause + " The stage is waiting its turn."})
		removal.Reason = fault.Reason
	}
	t.unsaved = !t.queued
	t.queued, t.Record.Queue = true, t.outline.Namespace
	t.do(removal)
}

func (PodRemoved) apply(t *transition) {
	unsaved := t.unsaved || t.Record.Pod != nil
	t.Record.Unlearned, t.Record.Peak, t.smaller = t.Record.Unlearned || t.smaller.unlearned, t.Record.Peak || t.smaller.peak, fallback{}
	t.Record.Pod, t.adopted, t.podFault, t.nodeLeaving, t.unsaved = nil, false, nil, nil, false
	switch {
	case t.phase == retiring:
		t.proceed(Reload{})
	case unsaved:
		t.saveBefore(Replan{})
	default:
		t.proceed(Replan{})
	}
}

func (e Planned) apply(t *transition) {
	if t.phase == starting {
		t.adopt(e.Outline)
		if !t.facts.MayReplace {
			t.halt(t.lastFault)
		}
		t.proceed(CreatePod{})
	}
}

// adopt takes the outline of a new pod, whose steps keep their results and receipts.
func (t *transition) adopt(outline Outline) {
	t.outline, t.Record.Secrets, t.Record.Masks, t.Record.Sizes = &outline, outline.Secrets, outline.Masks, outline.Sizes
	t.Record.Rerun.Most, t.Record.Rerun.Cautious = outline.Reruns, outline.Cautious
	for i, step := range outline.Steps {
		step.Result, step.Receipt = t.Record.Steps[i].Result, t.Record.Steps[i].Receipt
		t.Record.Steps[i] = step
	}
}
