package stage

import (
	"context"
	"fmt"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/backoff"
	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/steplog"
)

// begin announces the steps and gets them a pod. The announcement comes first,
// because the server tells the steps' IDs only once and the pod has to carry them.
func (s *Stage) begin(ctx context.Context) {
	err := context.Cause(ctx)
	if err == nil && len(s.plan.Steps) > 0 {
		announcing, cancel := lingering(ctx, lastChance)
		defer cancel()
		err = s.reporter.Begin(announcing, s.report())
	}
	if err != nil {
		s.progress = newProgress(nil)
		s.progress.abort(failureOf(err))
		return
	}
	if lead, ok := s.progress.lead(); ok {
		// The server shows only a running step's log, and the waits belong in one.
		s.note(lead, record.Result{Status: drone.StatusRunning, Started: time.Now().Unix()})
		s.place(ctx, s.logOf(lead), s.create)
	}
}

// place makes pods until a node starts one, or the stage has to give up.
func (s *Stage) place(ctx context.Context, log *steplog.Writer, attempt func(context.Context, *steplog.Writer) error) {
	next := retries{Stage: s, log: log, pause: backoff.New(time.Second, 15*time.Second), turn: backoff.New(250*time.Millisecond, 3*time.Second)}
	for {
		err := attempt(ctx, log)
		if err == nil {
			err = s.awaitNode(ctx, log)
		}
		if err == nil {
			return
		}
		if err = next.after(ctx, failureOf(err)); err != nil {
			if !s.canLeave(ctx) {
				s.progress.abort(failureOf(err))
			}
			return
		}
		attempt = s.create
	}
}

func (s *Stage) create(ctx context.Context, log *steplog.Writer) error {
	s.takeHold(nil)
	s.hold.markNamespace(s.plan.Namespace, s.Config.Engine.StartTimeout.Value())
	s.log.Info("making the stage's pod")
	return s.pod.Create(ctx, log)
}

// awaitNode runs out of patience early where a smaller pod might fit.
func (s *Stage) awaitNode(ctx context.Context, log *steplog.Writer) error {
	var patience time.Duration
	if s.canShrink() {
		patience = max(s.Config.Resources.ReserveWait.Value(), time.Millisecond)
	}
	err := s.pod.Place(ctx, log, patience)
	if err == nil || !failureOf(err).Retry || failureOf(err).Reason != failure.Unschedulable {
		return err
	}
	// A write brings the pod's true state. One that has a node by now may have begun a step.
	if err := s.pod.Flush(ctx); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if pod, _, _ := s.pod.Current(); pod.Spec.NodeName != "" {
		return s.pod.Place(ctx, log, 0)
	}
	return err
}

func (s *Stage) canShrink() bool {
	return s.input != nil && !s.input.Peak && s.plan.Sizes.Reserve == sizing.Auto && s.plan.Sizes.PeakIsSmaller()
}

// retries decides what follows a pod that did not start.
type retries struct {
	*Stage
	log         *steplog.Writer
	pause, turn *backoff.Backoff
	made        int
	queued      bool
}

// after prepares the next attempt, or says why there is none.
func (r *retries) after(ctx context.Context, fault *failure.Failure) error {
	tooLarge := fault.Reason == failure.Quota || fault.Reason == failure.Unschedulable
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case tooLarge && r.canShrink():
		return r.shrink(ctx, fault)
	case fault.Reason == failure.Quota && fault.Retry && r.input != nil:
		return r.waitTurn(ctx, fault)
	case tooLarge:
		return r.withPeakHint(fault)
	case !fault.Retry || r.input == nil || r.made == r.Config.Engine.PodRetries || r.hold.lapsed():
		return fault
	}
	r.made++
	r.Metrics.Retried(string(fault.Reason))
	r.log.Note(fmt.Sprintf("%s No step has begun, so the runner is trying a new pod (%d of %d).", fault.Cause, r.made, r.Config.Engine.PodRetries))
	return r.replace(ctx, r.pause)
}

func (r *retries) shrink(ctx context.Context, fault *failure.Failure) error {
	r.Metrics.Retried(string(fault.Reason))
	r.input.Peak = true
	r.log.Note(fault.Cause + "\nA new pod reserves the peak of the steps instead of their sum. " +
		"To skip this first try, add to the pipeline: resources: {reserve: peak}")
	err := r.replace(ctx, nil)
	if err == nil {
		r.log.Note(r.plan.Sizes.Summary())
	}
	return err
}

func (r *retries) waitTurn(ctx context.Context, fault *failure.Failure) error {
	if !r.queued {
		r.queued = true
		r.Metrics.Retried(string(fault.Reason))
		r.log.Note(fault.Cause + " The stage is waiting its turn.")
	}
	r.discard(ctx) // a pod whose Secret was refused holds a share of the quota
	return r.replace(ctx, r.turn)
}

// replace keeps the old pod during the pause, as its record is the stage's only trace.
func (r *retries) replace(ctx context.Context, pause *backoff.Backoff) error {
	if pause != nil && !pause.Wait(ctx) {
		return context.Cause(ctx)
	}
	if r.discard(ctx); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := r.replan(ctx); err != nil {
		return failure.From(err, failure.InvalidPipeline)
	}
	r.progress.replan(r.plan.Steps)
	return nil
}

func (r *retries) withPeakHint(fault *failure.Failure) *failure.Failure {
	hinted := *fault
	if sizes := r.plan.Sizes; sizes.PeakIsSmaller() {
		hinted.Cure = fmt.Sprintf("With resources: {reserve: peak} the pod would ask for cpu %s, memory %s. %s",
			quantity.FormatCPU(sizes.Peak.CPU), quantity.FormatBytes(sizes.Peak.Memory), fault.Cure)
	}
	return &hinted
}
