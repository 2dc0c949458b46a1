package schedule_test

import (
	"cmp"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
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
	case schedule.SetAlarm:
		r.job(func(t *task) schedule.Event {
			r.w.sleep(t, a.After)
			return a.Then
		})
	case schedule.SaveNow:
		r.job(func(t *task) schedule.Event {
			r.write(t, cmp.Or(r.object, r.pod))
			return nil
		})
	case schedule.JoinRepo:
		r.joinRepo(a)
	case schedule.AwaitRepo:
		r.job(func(t *task) schedule.Event { return r.awaitRepo(t, a) })
	case schedule.CheckQueue:
		r.job(func(*task) schedule.Event { return r.checkQueue(a) })
	case schedule.TryPod:
		r.job(func(*task) schedule.Event { return schedule.PodTried{Refusal: r.refusal(false)} })
	case schedule.SetQueue:
		r.setQueue(a.Namespace)
	case schedule.AwaitTurn:
		r.job(r.awaitTurn)
	case schedule.AwaitOverdue:
		r.job(func(t *task) schedule.Event { return r.awaitOverdue(t, a) })
	case schedule.BorrowClaim:
		r.job(r.borrowClaim)
	case schedule.Announce:
		r.job(r.announce)
	case schedule.CreatePod:
		r.podNumber = a.Pod
		r.job(func(t *task) schedule.Event { return r.createPod(t, a) })
	case schedule.Save:
		r.job(func(t *task) schedule.Event {
			if r.w.planted != secretsBeforeRecord {
				r.write(t, r.object)
			}
			return schedule.Saved{}
		})
	case schedule.CreateSecrets:
		r.job(func(t *task) schedule.Event { return r.createSecrets(t, a) })
	case schedule.WatchPod:
		r.job(func(t *task) schedule.Event { return r.watchPod(t, a) })
	case schedule.AwaitLastStatus:
		r.job(func(t *task) schedule.Event { return r.awaitLastStatus(t, a) })
	case schedule.RemovePod:
		r.job(func(t *task) schedule.Event { return r.makeWay(t, a) })
	case schedule.Replan:
		r.job(func(t *task) schedule.Event {
			r.w.sleep(t, pick(r.w, 0, time.Second))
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
		r.hasRun = true
		r.job(func(t *task) schedule.Event { return r.runStep(t, a) })
	case schedule.StopStep:
		r.stopStep(a)
	case schedule.SaveGuard:
		r.checkGuardIsNeeded()
		r.w.attempt.guarded = true
		r.job(r.saveGuard)
	case schedule.Resize:
		r.shrunk = a.Progress
		r.job(r.shrink)
	case schedule.SaveVerdicts:
		r.verdictSaves++
		r.job(func(t *task) schedule.Event { return r.saveVerdicts(t, a) })
	case schedule.ReportStep:
		r.checkOpenResult(a)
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
		r.checkTimeline()
		r.job(func(t *task) schedule.Event {
			returned := r.returnEarly(t, a)
			return schedule.Reported{Failed: !r.reportStage(t, a.Result), Returned: returned}
		})
	case schedule.CleanUp:
		r.removePod(t, a.Removal)
		r.unlock(t)
	case schedule.KeepPod:
		r.keepPod(t, a)
		r.unlock(t)
	case schedule.HandOver:
		if claim := r.claimInDoubt; claim != nil {
			claim.leftWith = r.podName
		}
		r.giveBack(t, a.Return)
		r.fence.HandOver()
		r.write(t, r.pod)
		r.write(t, r.object)
		if r.w.planted == unlocksAtHandover {
			r.delete(t, r.object)
		}
	case schedule.HandBack:
		if r.may(t, "hands the stage back", new(bool)) {
			r.w.stage.machine = ""
			r.unlock(t)
		}
	}
}

func (r *runner) unlock(t *task) {
	if r.fence.Lost() {
		return
	}
	r.delete(t, r.object)
	if r.w.ticketHolder == r {
		r.w.freeTicket()
	}
}

func (r *runner) failed() schedule.Event {
	return schedule.Failed{Fault: cmp.Or(r.why, failure.New(failure.Cluster, "interrupted.", ""))}
}

func (r *runner) outline() *schedule.Outline {
	taken := r.state.Record.Fallbacks
	outline := &schedule.Outline{Namespace: namespace, Timeout: r.w.timeout, CanShrink: !taken.Has(record.Peak) && len(r.w.steps) > 3}
	if len(r.w.cacheSteps) > 0 {
		outline.Cache = &schedule.CacheNeed{Steps: r.w.cacheSteps, Copy: r.w.copiesCache}
	}
	r.nameNextPod()
	r.sizes = r.w.sizesAfter(taken)
	outline.Learned = sizeOf(r.sizes) > writtenSize
	if sizeOf(r.sizes) > measuredSize {
		outline.Smaller.Memory = sizeOf(r.sizes) - rung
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
		Stage: row, Outline: r.outline(), PodGone: r.podGone, Repo: &schedule.Repo{Slug: repo, MaxStages: w.maxStages}, Draining: r.leaving,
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
	if a.Mode == schedule.Start {
		r.timeStep(pod, a.Step)
	}
	r.readLog(t, a, stopped)
	r.awaitOpen(t, a.Step, stopped)
	t.await(func() bool { return w.hasEnded(pod, i) || stopped() })
	ended := schedule.StepEnded{Step: a.Step}
	r.observe(pod)
	switch {
	case pod.gone || pod.fault != nil:
		ended.Fault = cmp.Or(pod.fault, failure.New(failure.Deleted, "the pod was deleted.", ""))
	case !w.hasEnded(pod, i):
		ended.Fault, ended.Dismissed = r.why, r.why == nil
		pod.shrunk[i] = pod.shrunk[i] || ended.Dismissed && a.Mode == schedule.Start // nothing needs it any more
	case pod.kills[i] != nil && pod.kills[i].Reason == failure.CacheFull:
		ended.ExitCode, ended.Cache, pod.claim.filled = 1, fullClaim, true
	case pod.kills[i] != nil:
		ended.ExitCode, ended.Fault = 137, pod.kills[i]
	case !a.Inherited || w.planted != forgetsExitCode:
		ended.ExitCode = w.steps[i].exitCode
		if ended.ExitCode == 1 && !w.steps[i].Detached {
			ended.ServiceKill = w.serviceKill(pod)
		}
		if w.steps[i].Timeout > 0 {
			ended.ExitCode, ended.Fault = 0, failure.StepTimedOut(plan.Step{Name: w.steps[i].Name})
		}
	}
	return ended
}

func (r *runner) saveVerdicts(t *task, a schedule.SaveVerdicts) schedule.Event {
	if r.w.planted != shrinksUnsavedSkip {
		r.write(t, cmp.Or(r.object, r.pod))
	}
	if r.fence.Lost() {
		return nil
	}
	return a.Then
}

// shrink comes at any later time, and from a runner that may have lost the stage.
func (r *runner) shrink(t *task) schedule.Event {
	w, pod, progress := r.w, r.pod, r.shrunk
	w.sleep(t, pick(w, 0, time.Second))
	for i, state := range progress {
		if !state.IsOver() && (state != sizing.Running || w.planted != shrinksRunningStep) || pod.gone || pod.fault != nil || pod.shrunk[i] {
			continue
		}
		pod.shrunk[i] = true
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

func (r *runner) returnEarly(t *task, a schedule.ReportStage) (returned bool) {
	if a.Return.Claim.Name == "" || !r.fence.Valid(r.w.now) {
		return false
	}
	if a.SaveFirst && r.w.planted != returnsUnsavedSkip {
		r.write(t, cmp.Or(r.object, r.pod))
	}
	if r.fence.Lost() {
		return false
	}
	r.giveBack(t, a.Return)
	return true
}

func (r *runner) reportStage(t *task, result record.Result) (taken bool) {
	w := r.w
	if !r.may(t, "reports the stage", &r.unfenced) {
		return false
	}
	if w.isOver() {
		return true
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
	return true
}
