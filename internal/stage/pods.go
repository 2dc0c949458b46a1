package stage

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// This file performs the jobs that get a stage a pod on a node.

func (s *Stage) createPod(ctx context.Context) {
	if s.ticket.IsCapped() {
		s.awaitRepo(ctx)
		return
	}
	p, log := s.plan, s.logOf(s.state.Lead())
	if ahead := s.ticket.Ahead(p.Pod.Namespace); ahead > 0 {
		s.job(func() (answer, error) { return nil, s.tryBehind(ctx, p, ahead) })
		return
	}
	bare := *p
	bare.Secrets = nil // they come once the record has the pod
	if p.Namespace != nil {
		s.lease.MarkNamespace(p.Namespace, s.runner.Config.Engine.StartTimeout.Value())
	}
	attempt, keeper, in, file := s.newAttempt(&bare), s.runner.Leases.Keeper, *s.input, s.details.File
	s.attempt = attempt
	if s.state.Record.Queue == "" {
		s.log.Info("making the stage's pod")
	}
	s.job(func() (answer, error) {
		if err := s.lease.Valid(ctx, nil); err != nil {
			return nil, err
		}
		bare.Pod = attempt.cache.take(ctx, p)
		s.lease.Seal(keeper.Seal(in.Stage.ID, &bare.Pod.ObjectMeta, detailsOf(in, file), secretsOf(in)))
		if err := attempt.cache.created(attempt.pod.Create(ctx, log)); err != nil {
			return nil, err
		}
		made, gone, _ := attempt.pod.Current()
		s.lease.ObservePod(made, gone)
		return just(schedule.PodCreated{Name: record.PodName{Namespace: made.Namespace, Name: made.Name}}), nil
	})
}

// tryBehind gives the reason for which a stage with others ahead of it gets no
// pod now. Its dry run finds the pod that would wait in vain.
func (s *Stage) tryBehind(ctx context.Context, p *plan.Plan, ahead int) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	if _, err := s.runner.Engine.Inspector().Try(ctx, p); err != nil {
		if fault := failure.Refusal(err, "the pod", p.Pod.Namespace, len(p.Secrets)); fault.Reason == failure.Quota {
			fault.Behind = true
			return fault
		}
	}
	behind := failure.New(failure.Quota, fmt.Sprintf("the quota of namespace %s goes first to stages that came earlier (%d).", p.Pod.Namespace, ahead), "")
	behind.Retry, behind.Behind = true, true
	return behind
}

func (s *Stage) placePod(ctx context.Context, a schedule.PlacePod) {
	attempt, secrets, log := s.attempt, s.plan.Secrets, s.logOf(s.state.Lead())
	inherited := s.found != nil
	var patience time.Duration
	if a.Impatient {
		patience = max(s.runner.Config.Resources.ReserveWait.Value(), time.Millisecond)
	}
	s.job(func() (answer, error) {
		err := s.lease.Valid(ctx, nil)
		if err == nil && inherited {
			err = attempt.flush(ctx) // the pod's copy of the record has to know of the Secrets first, too
		}
		if err == nil {
			err = attempt.pod.Complete(ctx, secrets, log)
		}
		if err == nil {
			err = attempt.place(ctx, log, patience)
		}
		attempt.cache.placed(err, log)
		return just(schedule.PodPlaced{}), err
	})
}

func (s *Stage) removePod(work context.Context, a schedule.RemovePod) {
	if a.Reason != "" {
		s.runner.Metrics.Retried(string(a.Reason))
	}
	attempt, pod := s.attempt, s.state.Record.Pod
	if a.Reason == failure.Cache {
		s.droppedCache = attempt.cache.whyDropped()
	}
	s.job(func() (answer, error) {
		retry.Sleep(work, a.After)
		err := cmp.Or(s.lease.Valid(work, nil), context.Cause(work))
		ctx, cancel := lingering(work, removeWithin)
		defer cancel()
		switch {
		case err != nil:
		case attempt != nil:
			err = attempt.remove(ctx, false, true)
		case pod != nil && plan.HasOwnNamespace(pod.Namespace, pod.Name):
			err = s.runner.Engine.RemoveNamespace(ctx, pod.Namespace)
		}
		return func() schedule.Event {
			s.attempt, s.logs.withheld = nil, ""
			return schedule.PodRemoved{}
		}, err
	})
}

func (s *Stage) replan(ctx context.Context) {
	in, queued := *s.input, s.state.Record.Queue != ""
	in.Peak, in.Unlearned = s.state.Record.Peak, s.state.Record.Unlearned
	shrinks := in.Peak != s.input.Peak || in.Unlearned != s.input.Unlearned
	s.job(func() (answer, error) {
		if queued {
			if err := s.ticket.Wait(ctx); err != nil {
				return nil, err
			}
		}
		next, err := s.runner.compile(ctx, in, "")
		if err != nil {
			return nil, failure.From(err, failure.InvalidPipeline)
		}
		return func() schedule.Event {
			s.input, s.plan = &in, next
			if shrinks {
				s.noteSizes(s.logOf(s.state.Lead()))
			}
			return schedule.Planned{Outline: *s.runner.outline(in, next)}
		}, nil
	})
}

func (s *Stage) survey(ctx context.Context) {
	attempt, pending := s.attempt, make([]bool, len(s.state.Record.Steps))
	for i, step := range s.state.Record.Steps {
		pending[i] = step.Result.Status == drone.StatusPending
	}
	s.background(func() answer { return just(attempt.survey(ctx, pending)) })
}
