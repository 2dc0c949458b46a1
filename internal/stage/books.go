package stage

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/ledger"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

// books tells the runner's log, its metrics and the history how a stage went, and what it reserved and used.
type books struct {
	runner *Runner
	stage  *current
	pods   *pods
	// teach adds a stage that has no server to its pipeline's history.
	hasServer, teach bool

	// result has no status until the stage is known to want one.
	result Result
	// totals are for the line about the stage's end, and remembering counts the writes of the history.
	totals      logrus.Fields
	remembering sync.WaitGroup
	// unstored is the stage's last summary, until such a write has taken it.
	unstored *summary.Stage
	// counting lasts for as long as such a write needs the pod.
	counting sync.WaitGroup
}

// open counts a stage that has been loaded, unless there is nothing to do for it or it is counted already.
func (b *books) open(e schedule.Loaded) {
	metrics, state := b.runner.Metrics, &b.stage.state
	if e.Repo != nil {
		metrics.OwnerSeen(b.stage.details.Repo.Namespace)
	}
	switch {
	case b.result.Status != "" && e.Obsolete:
		b.setResult(drone.StatusKilled, failure.EndedByServer)
	case b.result.Status != "", e.Draining:
	case e.Obsolete && b.pods.live != nil:
		metrics.OrphanRemoved()
	case e.Obsolete:
	case state.IsInherited():
		b.countTakeover(e)
		b.begin()
	default:
		if e.Stop != nil && !e.Stop.Reason.IsServersOrder() {
			b.stage.log.WithError(e.Stop).Warn("cannot run the stage")
		}
		b.begin()
	}
}

func (b *books) countTakeover(e schedule.Loaded) {
	b.stage.log.Info("taking the stage over")
	if found := b.stage.state.Record; e.Stop != nil || e.PodGone != nil && !found.Rerun.IsPossible() || found.Crashes >= schedule.MaxCrashes {
		b.runner.Metrics.OrphanRemoved()
		return
	}
	b.runner.Metrics.TakenOver()
}

func (b *books) begin() {
	b.runner.Metrics.StageStarted()
	b.result.Status = drone.StatusRunning
}

func (b *books) setResult(status string, reason failure.Reason) {
	if b.result.Status != "" {
		b.result.Status, b.result.Reason = status, reason
	}
}

// close waits for the write of the history.
func (b *books) close() Result {
	b.setNodeWait(false)
	b.result.Sizes = b.stage.plan.Sizes
	if b.result.Status != "" {
		b.runner.Metrics.StageEnded(b.result.Status, string(b.result.Reason))
		b.remembering.Wait()
		b.result.Unstored = b.unstored
		b.stage.log.WithFields(b.totals).WithFields(logrus.Fields{"result": b.result.Status, "reason": b.result.Reason}).Info("done with the stage")
	}
	return b.result
}

// addWithin bounds a write of the history, which only the process's exit waits for.
const addWithin = 20 * time.Second

// account follows the actions that the schedule has decided on.
func (b *books) account(holding context.Context, action schedule.Action) {
	now := b.runner.clock.Now()
	switch a := action.(type) {
	case schedule.WatchPod:
		b.setNodeWait(!b.pods.facts().HasNode)
	case schedule.CountCache:
		b.runner.Metrics.CacheUsed(string(a.Cause))
	case schedule.RemovePod:
		if a.Reason != "" {
			b.runner.Metrics.Retried(string(a.Reason))
		}
	case schedule.DenyRerun:
		b.runner.Metrics.RerunDenied(string(a.Obstacle))
	case schedule.Reload:
		b.runner.Metrics.Rerun(b.stage.state.Record.Rerun.LastLoss().Reason)
		b.result.Used = nil
	case schedule.RunStep:
		b.setNodeWait(false)
	case schedule.ReportStep:
		if !a.Result.IsOver() {
			return
		}
		if !b.stage.state.IsInherited() || now.Unix()-a.Result.Stopped <= 1 { // else an earlier runner saw the end
			b.runner.Metrics.StepEnded(b.stage.state.Record.Steps[a.Step-1].Retried, a.Result.Status == drone.StatusPassing, a.Result.Reason == string(failure.StepTimeout))
		}
		if fields := b.ledger().StepFields(a.Step); fields != nil {
			b.stage.log.WithFields(fields).Info("done with the step")
		}
	case schedule.ReportStage:
		b.setResult(a.Result.Status, failure.Reason(a.Result.Reason))
		sums := b.ledger()
		sums.Failed = a.Result.Status != drone.StatusPassing
		totals := sums.History()
		totals.Ended, totals.Reason = now, cmp.Or(a.Result.Reason, string(failure.None))
		if !sums.Placed.IsZero() {
			totals.Ceiling = b.stage.state.Record.Fallbacks.Ceiling()
		}
		b.totals = sums.Fields(totals)
		b.unstored = b.finalSummary(a.Result, now)
		if b.stage.details != nil {
			b.runner.Metrics.StageUsed(b.stage.details.Repo.Namespace, a.Result.Status, totals.Reason, totals.Reserved, totals.Used)
			b.remember(holding, totals)
		}
	}
}

// setNodeWait goes by the stage, as its wait goes on when its pod is replaced.
func (b *books) setNodeWait(waits bool) {
	b.runner.Metrics.SetNodeWait(b.stage.state.Record.Stage.ID, waits)
}

func (b *books) ledger() ledger.Stage {
	state := &b.stage.state.Record
	sums := ledger.Stage{
		Steps: state.Steps, Sizes: b.stage.plan.Sizes, Timeline: state.Timeline(b.runner.clock.Now()), Started: state.Times.Started, Earlier: state.Rerun.Costs(),
	}
	if b.pods.live == nil {
		return sums
	}
	pod, _, _ := b.pods.live.Current()
	if pod == nil {
		return sums
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionTrue {
			sums.Placed = condition.LastTransitionTime.Time
		}
	}
	if sums.Placed.IsZero() && pod.Spec.NodeName != "" {
		sums.Placed = pod.CreationTimestamp.Time
	}
	sums.Shrinks, sums.Shortage = b.pods.live.IsResizable(), failure.Pod{Pod: pod}.Shortage()
	if !b.stage.state.IsInherited() {
		sums.Held = b.pods.live.Held()
	}
	return sums
}

// remember adds the stage to its pipeline's history, in the background.
func (b *books) remember(holding context.Context, stage history.Stage) {
	job, in := b.stage.details, b.stage.input
	if in == nil {
		in = new(asRecorded(b.runner.intake.WithoutFile(*job), b.stage.state.Record))
	}
	key, kept := in.HistoryKey()
	// What a person has done in the pod, and the wait for them, would pass for the pipeline's.
	stage.OnlyShown = b.stage.state.Record.HasStayedOpen()
	if !kept || !b.hasServer && (!b.teach || stage.OnlyShown) {
		return
	}
	stage = in.Identify(stage)
	stage.Key, stage.Class.ColdCache = key, b.stage.state.Record.ColdCache
	if b.hasServer {
		stage.ID, stage.Build = job.Stage.ID, job.Build.Number
		stage.Link, stage.Summary = b.stage.state.Record.Build.Link, b.unstored
	}
	log, counts := b.stage.log, newLateCounts(b.stage, b.pods.live, b.ledger().Disk())
	b.counting.Go(func() {
		defer failure.Recover(log, func(*failure.Failure) {})
		counts.addTo(holding, &stage)
	})
	b.remembering.Go(func() {
		defer failure.Recover(log, func(*failure.Failure) {})
		b.counting.Wait()
		ctx, cancel := lingering(holding, addWithin)
		defer cancel()
		if err := b.runner.History.Add(ctx, stage); err != nil {
			log.WithError(err).Warn("cannot add the stage to its pipeline's history")
		} else if !b.runner.History.IsOff() {
			b.unstored = nil
		}
	})
}
