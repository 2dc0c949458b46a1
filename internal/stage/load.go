package stage

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/server"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/ledger"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// loader reads a stage's details, its pipeline and its secrets.
type loader struct {
	runner *Runner
	server Server
	record record.State
	// found is nil unless the stage was taken over.
	found *Found
	// sealed is what the pod that was found has of its inputs.
	sealed record.Inputs
	log    *logrus.Entry
}

// loaded is what a loader has found out. Any part may be missing.
type loaded struct {
	event schedule.Loaded
	job   *intake.Job
	input *compiler.Input
	plan  *plan.Plan
	masks []string
	// masker hides masks and lostToken.
	masker *steplog.Masker
	// lostToken is a secret of the pod's beyond masks, or nil.
	lostToken *steplog.LostToken
	// withheld says why the steps' output cannot be shown, or is empty.
	withheld string
	// seal is for a pod that was found without one, or nil.
	seal *record.Sealed
}

// LogFields are those of the lines about a stage. The dashboard finds them by stage.id.
func LogFields(job intake.Job) logrus.Fields {
	return logrus.Fields{"repo": job.Repo.Slug, "build": job.Build.Number, "stage": job.Stage.Name, "stage.id": job.Stage.ID}
}

// load reads the details only where it must. Each read revokes the clone token of running pods on GitLab, and one that fails may end the stage.
func (l loader) load(ctx context.Context, a schedule.Load) *loaded {
	var out *loaded
	if l.found != nil && len(l.record.Steps) > 0 {
		out = l.resume(ctx, a.Bare)
	} else {
		out = l.begin(ctx, a.Bare)
	}
	if out.event.Obsolete {
		return out
	}
	if l.found != nil {
		l.judgeTakeover(out, a)
	}
	out.event.Stop = cmp.Or(l.server.StopCause(), out.event.Stop)
	return out
}

func obsolete() *loaded { return &loaded{event: schedule.Loaded{Obsolete: true}} }

// begin loads a stage whose steps have yet to be announced.
func (l loader) begin(ctx context.Context, bare bool) *loaded {
	job, err := l.server.Refresh(ctx)
	row := l.record.Stage
	row.Started = cmp.Or(row.Started, l.runner.clock.Now().Unix())
	out := &loaded{event: schedule.Loaded{Stage: row}}
	switch {
	case server.IsGone(err), err == nil && l.isObsolete(job):
		return obsolete()
	case err != nil:
		out.event.Stop = failure.NoDetails(err)
		return out
	case bare:
	case l.server.StopCause() != nil || l.found != nil && l.found.End != nil:
		out.event.Stage = *job.Stage
	default:
		out = l.fresh(ctx, job)
	}
	out.job = &job
	return out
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

// read asks no extension where the pod has all its answers.
func (l loader) read(ctx context.Context, job intake.Job) (in compiler.Input, err error) {
	job.Attempt = l.record.Rerun.Attempt()
	if l.sealed.HasAllSecrets() {
		in, err = l.runner.intake.Check(job)
	} else {
		err = l.patiently(ctx, func(ctx context.Context) error {
			in, err = l.runner.intake.Read(ctx, job)
			return err
		})
	}
	in.TooSmall = ledger.TooSmall(l.record.Rerun.Costs())
	return in, err
}

// extensionPatience is how long a stage that was taken over or runs again waits for an extension, as its pod does no harm meanwhile.
const extensionPatience = 5 * time.Minute

// patiently repeats try while an extension fails, unless the stage is new or is to end anyway.
func (l loader) patiently(ctx context.Context, try func(context.Context) error) error {
	if isNew := l.found == nil && !l.record.Rerun.IsRerun(); isNew || l.server == nil || l.found != nil && l.found.End != nil {
		return try(ctx)
	}
	began, logged := l.runner.clock.Now(), false
	return retry.Do(ctx, retry.Backoff(time.Second, 5*time.Second), func(err error) bool {
		if !errors.Is(err, intake.ErrExtension) || l.server.StopCause() != nil || l.runner.clock.Since(began) > extensionPatience || ctx.Err() != nil {
			return false
		}
		if !logged {
			l.log.WithError(err).Warn("cannot look up the secrets of a stage that was taken over; trying again later")
		}
		logged = true
		return true
	}, try)
}
