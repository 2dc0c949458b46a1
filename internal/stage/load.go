package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/ledger"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
	"github.com/dronerunnerkube/drone-runner-kube/internal/schedule"
	"github.com/dronerunnerkube/drone-runner-kube/internal/server"
	"github.com/dronerunnerkube/drone-runner-kube/internal/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/steplog"
)

// loader reads a stage's details, its pipeline and its secrets.
type loader struct {
	runner *Runner
	server Server
	record record.State
	// found is nil unless the stage was taken over.
	found *Found
	log   *logrus.Entry
}

// loaded is what a loader has found out. Any part may be missing.
type loaded struct {
	event schedule.Loaded
	job   *intake.Job
	input *compiler.Input
	plan  *plan.Plan
	masks []string
	// withheld means that the pod may hold secrets other than masks.
	withheld bool
}

func (s *Stage) loader() loader { return loader{s.runner, s.server, s.state.Record, s.found, s.log} }

func (s *Stage) load(taking context.Context, a schedule.Load) {
	loader, l := s.loader(), s.prepared
	s.background(func() answer {
		if l == nil {
			l = loader.load(taking, a.Bare)
			l.event.Draining = taking.Err() != nil && (loader.found != nil || !loader.server.IsCancelled())
		}
		masker := steplog.NewMasker(l.masks)
		return func() schedule.Event { return s.keep(l, masker) }
	})
}

// take puts what was loaded into the stage.
func (s *Stage) take(l *loaded, masker *steplog.Masker) schedule.Loaded {
	event := l.event
	s.input, s.logs.masker, s.logs.withheld = l.input, masker, l.withheld
	if l.plan != nil {
		s.plan = l.plan
	} else {
		s.plan = &plan.Plan{Pod: s.plan.Pod, Steps: s.plan.Steps}
	}
	if l.job != nil {
		s.details, s.log = l.job, s.log.WithFields(LogFields(*l.job))
		s.joinRepo(*l.job)
		s.runner.Metrics.OwnerSeen(l.job.Repo.Namespace)
	}
	if event.Stop != nil {
		event.Stop = s.logs.masked(event.Stop)
	}
	event.PodStarted = s.attempt != nil && s.attempt.pod.Started()
	return event
}

// keep takes what was loaded, and counts the stage unless there is nothing to do for it.
func (s *Stage) keep(l *loaded, masker *steplog.Masker) schedule.Event {
	event := s.take(l, masker)
	switch {
	case event.Draining:
		return event
	case event.Obsolete:
		if s.attempt != nil {
			s.runner.Metrics.OrphanRemoved()
		}
		return event
	case s.found == nil && event.Stop != nil && event.Stop.Reason != failure.Cancelled:
		s.log.WithError(event.Stop).Warn("cannot run the stage")
	case s.found == nil:
	case event.Stop != nil || event.PodGone != nil && s.state.Record.Rerun.Most == 0 || s.state.Record.Crashes >= schedule.MaxCrashes:
		s.runner.Metrics.OrphanRemoved()
	default:
		s.runner.Metrics.TakenOver()
	}
	if s.found != nil {
		s.log.Info("taking the stage over")
	}
	s.runner.Metrics.StageStarted()
	s.result.Status = drone.StatusRunning
	return event
}

// LogFields are those of the lines about a stage. The dashboard finds them by stage.id.
func LogFields(job intake.Job) logrus.Fields {
	return logrus.Fields{"repo": job.Repo.Slug, "build": job.Build.Number, "stage": job.Stage.Name, "stage.id": job.Stage.ID}
}

// A successor waits so long for the server's git host or an extension, since the stage's pod does no harm meanwhile.
const takeoverPatience = 5 * time.Minute

// patiently repeats try for a stage that was taken over or runs again, unless that is to end anyway.
func (l loader) patiently(ctx context.Context, again func(error) bool, try func(context.Context) error) error {
	if isNew := l.found == nil && !l.record.Rerun.IsRerun(); isNew || l.server == nil || l.found != nil && l.found.End != nil {
		return try(ctx)
	}
	began, logged := l.runner.clock.Now(), false
	return retry.Do(ctx, retry.Backoff(time.Second, 5*time.Second), func(err error) bool {
		if !again(err) || l.server.IsCancelled() || l.runner.clock.Since(began) > takeoverPatience || ctx.Err() != nil {
			return false
		}
		if !logged {
			l.log.WithError(err).Warn("cannot read a stage that was taken over; trying again later")
		}
		logged = true
		return true
	}, try)
}

func (l loader) load(ctx context.Context, bare bool) (out *loaded) {
	var job intake.Job
	err := l.patiently(ctx, func(err error) bool { return !server.IsGone(err) }, func(ctx context.Context) (err error) {
		job, err = l.server.Refresh(ctx)
		return err
	})
	row := l.record.Stage
	row.Started = cmp.Or(row.Started, l.runner.clock.Now().Unix())
	out = &loaded{event: schedule.Loaded{Stage: row}}
	switch {
	case server.IsGone(err), err == nil && l.isObsolete(job):
		return &loaded{event: schedule.Loaded{Obsolete: true}}
	case err != nil && l.found != nil:
		out.event.Stop = failure.Orphan("the Drone server does not give its details")
	case err != nil:
		out.event.Stop = failure.New(failure.Server, fmt.Sprintf("cannot get the stage's details: %v.", err), "Restart the build. The Drone server's log has more.")
	case bare:
	case len(l.record.Steps) > 0:
		out = l.again(ctx, job)
	case l.server.IsCancelled() || l.found != nil && l.found.End != nil:
		out.event.Stage = *job.Stage
	default:
		out = l.fresh(ctx, job)
	}
	if err == nil {
		out.job = &job
	}
	if l.found != nil {
		l.judgeTakeover(out)
	}
	if l.server.IsCancelled() && (err != nil || !server.IsOver(job.Stage.Status) || job.Stage.Status == drone.StatusKilled) {
		out.event.Stop = failure.Cancellation()
	}
	return out
}

// isObsolete reports whether a record that was found is of no stage that needs a report.
func (l loader) isObsolete(job intake.Job) bool {
	switch now, was := job.Stage, l.record.Stage; {
	case l.found == nil:
		return false
	case l.found.Claim.Unreadable != nil:
		return server.IsOver(now.Status)
	case now.BuildID != was.BuildID || now.Created != was.Created:
		return true // the server has a new database
	case len(l.record.Steps) == 0 && now.Machine != was.Machine:
		return true // its runner never got to accept it
	}
	return server.IsOver(job.Stage.Status) && (l.found.Pod == nil || l.found.Gone)
}

func (l loader) judgeTakeover(out *loaded) {
	found := l.found
	if out.job != nil && server.IsOver(out.job.Stage.Status) {
		out.event.Stop = failure.Orphan("the Drone server has ended it")
	}
	if out.event.Stop = cmp.Or(found.End, out.event.Stop); found.Gone {
		out.event.PodGone = failure.Pod{Pod: found.Pod, Gone: true, Steps: l.record.Planned()}.Classify()
	}
	out.withheld = found.Pod != nil && !l.canMask(out)
}

// fresh compiles a stage whose steps have yet to be announced.
func (l loader) fresh(ctx context.Context, job intake.Job) *loaded {
	row := *job.Stage
	if l.record.Rerun.IsRerun() {
		row = l.record.Stage
	} else if row.Status != drone.StatusRunning || l.found == nil {
		row.Status, row.Started = drone.StatusRunning, l.runner.clock.Now().Unix()
	}
	row.Steps, job.Stage = nil, &row
	out := &loaded{event: schedule.Loaded{Stage: row}}
	in, err := l.read(ctx, job)
	if err == nil {
		in = l.runner.WithHistory(ctx, in)
		out.input, out.masks = &in, in.Masks()
		out.plan, err = l.runner.compile(ctx, in, "")
	}
	switch {
	case errors.Is(err, intake.ErrExtension):
		out.event.Stop = failure.From(err, failure.Extension)
	case err != nil:
		out.event.Stop = failure.From(err, failure.InvalidPipeline).Masked(steplog.NewMasker(out.masks).Hide)
	default:
		out.event.Outline = l.runner.outline(in, out.plan)
	}
	return out
}

func (l loader) read(ctx context.Context, job intake.Job) (in compiler.Input, err error) {
	job.Attempt = l.record.Rerun.Attempt()
	err = l.patiently(ctx, func(err error) bool { return errors.Is(err, intake.ErrExtension) }, func(ctx context.Context) error {
		in, err = l.runner.intake.Read(ctx, job)
		return err
	})
	in.TooSmall = ledger.TooSmall(l.record.Rerun.Costs())
	return in, err
}

// again gets back what the record leaves out: the secrets to mask, and, if the
// pipeline still compiles to the same steps, their sizes and the means for a new pod.
func (l loader) again(ctx context.Context, job intake.Job) *loaded {
	out := &loaded{event: schedule.Loaded{Masks: l.record.Masks}}
	in, err := l.read(ctx, job)
	if err != nil {
		out.masks, _ = l.runner.intake.Masks(ctx, job) // without them, the output is withheld
		return out
	}
	var name string
	if l.record.Pod != nil {
		name = l.record.Pod.Name
	}
	out.masks, in = in.Masks(), asRecorded(in, l.record)
	p, err := l.runner.compile(ctx, in, name)
	if err != nil || !slices.EqualFunc(p.Steps, l.record.Steps, func(a plan.Step, b record.Step) bool { return a.Name == b.Name }) {
		return out
	}
	out.input, out.plan, out.event.Outline = &in, p, l.runner.outline(in, p)
	if out.event.Masks = l.record.Masks.With(out.event.Outline.Masks); l.found.Pod != nil {
		// The pod is as its first runner made it, whatever this one would.
		for i, step := range l.record.Planned() {
			step.Warnings = p.Steps[i].Warnings
			p.Steps[i] = step
		}
		if p.Pod = l.found.Pod; l.record.Sizes != nil && l.record.Sizes.Total != p.Sizes.Total {
			p.Sizes = sizing.Result{}
			l.log.Info("this runner's settings give other sizes than the pod has, so it releases none of them, and learns nothing of its steps")
		}
	}
	return out
}

// recordedPlan has as much of a stage's plan as it takes to follow and remove its pod, which may be nil.
func recordedPlan(state record.State, pod *corev1.Pod) *plan.Plan {
	p := &plan.Plan{Pod: pod, Steps: state.Planned()}
	for _, name := range state.Secrets {
		p.Secrets = append(p.Secrets, plan.Secret{Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}})
	}
	if pod != nil && plan.HasOwnNamespace(pod.Namespace, pod.Name) {
		p.Namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}
	}
	return p
}
