package schedule_test

import (
	"cmp"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

func (r *runner) job(work func(*task) schedule.Event) {
	r.w.spawn(r, func(t *task) {
		if event := work(t); event != nil {
			t.pause()
			r.send(event)
		}
	})
}

func (r *runner) perform(t *task, action schedule.Action) {
	switch a := action.(type) {
	case schedule.Load:
		r.noOutput = a.NoOutput
		if !a.Bare {
			r.meets(t, inFile)
		}
		r.job(r.load)
	case schedule.StartProbation:
		r.job(func(t *task) schedule.Event {
			r.w.sleep(t, a.Length)
			return schedule.ProbationEnded{}
		})
	case schedule.ClearCrashes:
		r.job(func(t *task) schedule.Event {
			r.write(t, cmp.Or(r.object, r.pod))
			return nil
		})
	case schedule.Announce:
		r.job(r.announce)
	case schedule.CreatePod:
		r.job(r.createPod)
	case schedule.Save:
		r.job(func(t *task) schedule.Event {
			if r.w.planted != secretsBeforeRecord {
				r.write(t, r.object)
			}
			return schedule.Saved{}
		})
	case schedule.PlacePod:
		r.job(func(t *task) schedule.Event { return r.placePod(t, a.Impatient && r.w.planted != waitsForLearnedPod) })
	case schedule.RemovePod:
		r.job(func(t *task) schedule.Event {
			r.w.sleep(t, a.After)
			if r.interrupted || !r.may(t, "replaces the pod", &r.interrupted) {
				return r.failed()
			}
			r.removePod(t, true)
			return schedule.PodRemoved{}
		})
	case schedule.Replan:
		r.job(func(t *task) schedule.Event {
			r.w.sleep(t, r.w.upTo(3*time.Second))
			return schedule.Planned{Outline: *r.outline()}
		})
	case schedule.Survey:
		r.job(r.survey)
	case schedule.AwaitSlot:
		r.job(func(t *task) schedule.Event {
			r.w.sleep(t, pick(r.w, 0, time.Second))
			return schedule.SlotGranted{}
		})
	case schedule.RunStep:
		r.hasRun, r.w.attempt.barred = true, r.w.attempt.barred || a.SaveFirst
		r.job(func(t *task) schedule.Event { return r.runStep(t, a) })
	case schedule.Release:
		r.released = a
		r.job(r.release)
	case schedule.ReportStep:
		r.unreported++
		r.job(func(t *task) schedule.Event {
			if event := r.reportStep(t, a); event != nil {
				t.pause()
				r.send(event)
			}
			r.unreported--
			return nil
		})
	case schedule.Retire:
		r.interrupted, r.why, r.hasRun = false, nil, false
		r.job(r.retire)
	case schedule.Reload:
		r.podGone = nil
		r.job(r.load)
	case schedule.DenyRerun:
		r.w.reached = append(r.w.reached, string(a.Obstacle))
	case schedule.Interrupt:
		r.interrupted, r.why = true, a.Why
	case schedule.Unfence:
		r.unfenced = true
	case schedule.ReportStage:
		r.reporting = true
		r.job(func(t *task) schedule.Event { return r.reportStage(t, a.Result) })
	case schedule.CleanUp:
		r.removePod(t, r.object == nil)
		if !r.fence.Lost() {
			r.delete(t, r.object)
		}
	case schedule.HandOver:
		r.fence.HandOver()
		r.write(t, r.pod)
		r.write(t, r.object)
		if r.w.planted == releasesBeforePod {
			r.delete(t, r.object)
		}
	case schedule.HandBack:
		if r.may(t, "hands the stage back", new(bool)) {
			r.w.stage.machine = ""
			r.delete(t, r.object)
		}
	}
}

func (r *runner) failed() schedule.Event {
	return schedule.Failed{Fault: cmp.Or(r.why, failure.New(failure.Cluster, "interrupted.", ""))}
}

func (r *runner) outline() *schedule.Outline {
	outline := &schedule.Outline{Namespace: "builds", Timeout: r.w.timeout, CanShrink: !r.state.Record.Peak && len(r.w.steps) > 3}
	r.sizes = (&record.Sizes{})
	if r.w.learned && !r.state.Record.Unlearned {
		r.sizes, outline.Learned = learnedSizes, true
	}
	outline.Sizes, outline.Reruns = r.sizes, r.w.reruns
	for _, step := range r.w.steps {
		outline.Steps = append(outline.Steps, step.Step)
	}
	return outline
}

func (r *runner) load(*task) schedule.Event {
	w, row := r.w, r.state.Record.Stage
	row.Started = cmp.Or(row.Started, w.stage.started, w.now.Unix())
	loaded := schedule.Loaded{
		Stage: row, Outline: r.outline(), PodGone: r.podGone, PodStarted: r.pod != nil && r.pod.placed, Draining: r.leaving,
		Obsolete: row.Machine != w.stage.machine || w.isOver() && r.pod == nil,
	}
	if w.stage.cancelled {
		loaded.Stop = failure.Cancellation()
	} else if w.isOver() {
		loaded.Stop = failure.Orphan("the Drone server has ended it")
	}
	return loaded
}

func (r *runner) receipts(closed int) []record.Receipt {
	receipts := make([]record.Receipt, len(r.w.steps))
	for i := range receipts {
		receipts[i] = record.Receipt{ID: int64(i + 1), Closed: r.state.Record.Steps[i].Receipt.Closed || i+1 == closed}
	}
	return receipts
}

func (r *runner) announce(t *task) schedule.Event {
	if !r.may(t, "announces the steps", &r.unfenced) || r.unfenced && !r.fence.Valid(r.w.now) || r.w.isOver() {
		return schedule.Failed{Fault: failure.Cancellation()}
	}
	r.w.beginAttempt(r.state.Record.Rerun)
	r.w.stage.status, r.w.stage.announced, r.w.stage.started = drone.StatusRunning, true, r.state.Record.Stage.Started
	return schedule.Announced{Receipts: r.receipts(0)}
}

func (r *runner) createPod(t *task) schedule.Event {
	w := r.w
	if !r.may(t, "makes a pod", &r.interrupted) || r.interrupted {
		return r.failed()
	}
	if w.hinders(r.sizes, failure.Refused) || w.hinders(r.sizes, failure.Quota) {
		// A quota is too small, or never has that much room.
		return schedule.Failed{Fault: &failure.Failure{Reason: w.obstacle, Cause: "the pod is too large.", OfPod: true, Retry: w.obstacle == failure.Quota && len(w.steps)%2 == 0}}
	}
	if w.now.Before(w.quotaFull) {
		return schedule.Failed{Fault: &failure.Failure{Reason: failure.Quota, Cause: "the quota is full.", OfPod: true, Retry: true}}
	}
	r.pod = r.create(t, lease.Pod)
	return schedule.PodCreated{Name: record.PodName{Name: r.pod.name}}
}

func (r *runner) placePod(t *task, impatient bool) schedule.Event {
	pod := r.pod
	if !r.may(t, "makes the Secrets", &r.interrupted) || r.interrupted {
		return r.failed()
	}
	pod.hasSecrets = true
	until := r.w.now.Add(map[bool]time.Duration{true: reserveWait, false: startTimeout}[impatient])
	waitedInVain := func() bool { return r.w.hinders(pod.sizes, failure.Unschedulable) && !r.w.now.Before(until) }
	t.await(func() bool { return pod.placed || pod.fault != nil || pod.gone || r.interrupted || waitedInVain() })
	r.observe(pod)
	switch {
	case pod.fault != nil:
		fault := *pod.fault
		fault.Retry = !pod.placed || r.w.planted == retriesAnyLostPod
		return schedule.Failed{Fault: &fault}
	case pod.placed:
		return schedule.PodPlaced{}
	case waitedInVain():
		return schedule.Failed{Fault: &failure.Failure{Reason: failure.Unschedulable, Cause: "no node took the pod.", OfPod: true, Retry: impatient}}
	}
	return r.failed()
}

func (r *runner) removePod(t *task, mark bool) {
	if r.pod == nil {
		return
	}
	r.removing = mark
	if mark {
		r.write(t, r.pod)
	}
	if !r.fence.Lost() {
		r.delete(t, r.pod)
		r.fence.Drop(lease.Pod)
		r.pod, r.removing = nil, false
	}
}

func (r *runner) survey(*task) schedule.Event {
	w, pod := r.w, r.pod
	survey := schedule.Surveyed{Begun: make([]bool, len(w.steps)), Finished: make([]bool, len(w.steps))}
	for i, step := range w.steps {
		survey.Begun[i], survey.Finished[i] = !pod.ends[i].IsZero() || !step.Gated, w.hasEnded(pod, i) && w.oneIn(2) // the status lags
		if pending := r.state.Record.Steps[i].Result.Status == drone.StatusPending; pending && step.Gated && (pod.gone || w.oneIn(4)) {
			survey.Begun[i] = w.planted != unreadMeansUnbegun
			if survey.Begun[i] {
				survey.Unknown, w.excused = cmp.Or(pod.fault, failure.Orphan("a log cannot be read")), true
			}
		}
	}
	return survey
}

func (r *runner) runStep(t *task, a schedule.RunStep) schedule.Event {
	w, pod, i := r.w, r.pod, a.Step-1
	if a.SaveFirst {
		r.saveFirst(t)
	}
	if a.Mode == schedule.Start && r.may(t, "starts a step", &r.interrupted) && !r.interrupted {
		w.begin(pod, i)
	}
	stopped := func() bool {
		return a.Mode == schedule.ReadLog || a.Mode == schedule.Start && r.interrupted || pod.gone || pod.fault != nil
	}
	t.pause()
	if w.steps[i].Detached && !pod.ends[i].IsZero() && !stopped() {
		r.send(schedule.StepReady{Step: a.Step})
	}
	r.readLog(t, a, stopped)
	t.await(func() bool { return w.hasEnded(pod, i) || stopped() })
	ended := schedule.StepEnded{Step: a.Step}
	r.observe(pod)
	switch {
	case pod.gone || pod.fault != nil:
		ended.Fault = cmp.Or(pod.fault, failure.New(failure.Deleted, "the pod was deleted.", ""))
	case !w.hasEnded(pod, i):
		ended.Fault, ended.Dismissed = r.why, r.why == nil
		pod.released[i] = pod.released[i] || ended.Dismissed && a.Mode == schedule.Start // nothing needs it any more
	case !a.Inherited || w.planted != forgetsExitCode:
		// Every other step that fails does so at its timeout, which has to come to the same.
		ended.ExitCode = w.steps[i].exitCode
		if ended.ExitCode == 1 && i%2 == 1 && !w.steps[i].Detached {
			ended.ExitCode, ended.Fault = 0, failure.StepTimedOut(plan.Step{Name: w.steps[i].Name})
		}
	}
	return ended
}

// release comes at any later time, and from a runner that may have lost the stage.
func (r *runner) release(t *task) schedule.Event {
	w, pod, progress := r.w, r.pod, r.released.Progress
	if r.released.Verdicts > 0 && w.planted != releasesUnsavedSkip {
		r.write(t, cmp.Or(r.object, pod))
		if r.fence.Lost() {
			return nil
		}
	}
	w.sleep(t, pick(w, 0, time.Second))
	for i, state := range progress {
		if !state.IsOver() && (state != sizing.Running || w.planted != releasesRunningStep) || pod.gone || pod.fault != nil || pod.released[i] {
			continue
		}
		pod.released[i] = true
		if !pod.ends[i].IsZero() && !w.hasEnded(pod, i) {
			w.violate("%s runs without its request", w.steps[i].Name)
		}
	}
	return nil
}

// reportStep may overtake the step's earlier report, which internal/drone/server rules out.
func (r *runner) reportStep(t *task, a schedule.ReportStep) schedule.Event {
	if !r.may(t, "reports a step", &r.unfenced) || !a.Result.IsOver() {
		return nil
	}
	if a.Step == 1 && !r.noOutput {
		r.meets(t, inUpload)
	}
	if !r.w.isOver() && r.attempt() == r.w.attempt.number {
		r.w.steps[a.Step-1].reported = a.Result
	}
	return schedule.Confirmed{Receipts: r.receipts(a.Step)}
}

func (r *runner) reportStage(t *task, result record.Result) schedule.Event {
	w := r.w
	if !r.may(t, "reports the stage", &r.unfenced) {
		return schedule.Reported{Failed: true}
	}
	if w.isOver() {
		return schedule.Reported{}
	}
	w.stage.status, w.stage.reason = result.Status, failure.Reason(result.Reason)
	for i, step := range r.state.Record.Steps {
		if !step.Result.IsOver() {
			w.violate("%s stays %s in a stage that has ended", step.Name, step.Result.Status)
		}
		if !step.Receipt.Closed {
			w.steps[i].reported = step.Result
		}
	}
	return schedule.Reported{}
}
