package stage

import (
	"cmp"
	"context"
	"time"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/origin"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/ledger"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// This file tells the runner's log, its metrics and the history what a stage reserved and used.

// addWithin bounds a write of the history, which only the process's exit waits for.
const addWithin = 20 * time.Second

// account follows the actions that the schedule has decided on.
func (s *Stage) account(holding context.Context, action schedule.Action) {
	now := s.runner.clock.Now()
	switch a := action.(type) {
	case schedule.RunStep:
		if !a.Inherited {
			s.times.Began(a.Step, now)
		}
		if s.found == nil {
			s.times.Started = cmp.Or(s.times.Started, now)
		}
	case schedule.ReportStep:
		if !a.Result.IsOver() {
			return
		}
		if s.found == nil || now.Unix()-a.Result.Stopped <= 1 { // else an earlier runner saw the end
			s.times.Ended(a.Step, now)
			s.runner.Metrics.StepEnded(s.state.Record.Steps[a.Step-1].Retried, a.Result.Status == drone.StatusPassing, a.Result.Reason == string(failure.StepTimeout))
		}
		if fields := s.ledger().StepFields(a.Step); fields != nil {
			s.log.WithFields(fields).Info("done with the step")
		}
	case schedule.ReportStage:
		books := s.ledger()
		books.Failed = a.Result.Status != drone.StatusPassing
		totals := books.History()
		totals.Ended, totals.Reason = now, cmp.Or(a.Result.Reason, string(failure.None))
		s.totals = books.Fields(totals, now)
		if s.details != nil {
			s.runner.Metrics.StageUsed(s.details.Repo.Namespace, a.Result.Status, totals.Reason, totals.Reserved, totals.Used)
			s.remember(holding, totals)
		}
	}
}

func (s *Stage) ledger() ledger.Stage {
	books := ledger.Stage{Steps: s.state.Record.Steps, Sizes: s.plan.Sizes, Times: s.times, Earlier: s.state.Record.Rerun.Costs()}
	if s.attempt == nil {
		return books
	}
	pod, _, _ := s.attempt.pod.Current()
	if pod == nil {
		return books
	}
	books.Times.Created = pod.CreationTimestamp.Time
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionTrue {
			books.Times.Placed = condition.LastTransitionTime.Time
		}
	}
	if books.Times.Placed.IsZero() && pod.Spec.NodeName != "" {
		books.Times.Placed = books.Times.Created
	}
	books.Shrinks, books.Shortage = s.attempt.pod.Releases(), failure.Pod{Pod: pod}.Shortage()
	if s.found == nil {
		books.Held = s.attempt.pod.Held()
	}
	return books
}

// remember adds the stage to its pipeline's history, in the background.
func (s *Stage) remember(holding context.Context, stage history.Stage) {
	job, in := s.details, s.input
	if in == nil {
		in = new(asRecorded(s.runner.intake.WithoutFile(*job), s.state.Record))
	}
	key, kept := in.HistoryKey()
	if !kept || s.server == nil && !s.Teach {
		return
	}
	stage.Key, stage.FromPullRequest = key, origin.IsPullRequest(job.Build)
	if s.server != nil {
		stage.ID, stage.Build = job.Stage.ID, job.Build.Number
	}
	log := s.log
	s.remembering.Go(func() {
		defer failure.Recover(log, func(*failure.Failure) {})
		ctx, cancel := lingering(holding, addWithin)
		defer cancel()
		if err := s.runner.History.Add(ctx, stage); err != nil {
			log.WithError(err).Warn("cannot add the stage to its pipeline's history")
		}
	})
}
