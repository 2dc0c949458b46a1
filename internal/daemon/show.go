package daemon

import (
	"context"
	"slices"
	"sync"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/dashboard"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/server"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
)

// shownReport is a report that the dashboard gets too.
type shownReport struct {
	*server.Report
	dashboard *dashboard.Dashboard
	log       *logrus.Entry

	// A stage that is lost or aborted does not wait for its last call to return.
	mu    sync.Mutex
	repo  drone.Repo
	build drone.Build
	stage drone.Stage
}

func (d *Daemon) newReport(row drone.Stage) *shownReport {
	return &shownReport{Report: d.server.Report(row, d.log), dashboard: d.dashboard, log: d.log, stage: row}
}

func (r *shownReport) Describe(job intake.Job) {
	r.SetLogger(r.log.WithFields(stage.LogFields(job)))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.repo, r.build = *job.Repo, *job.Build
}

func (r *shownReport) show(edit func(*drone.Stage)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stage.Steps = slices.Clone(r.stage.Steps)
	edit(&r.stage)
	r.dashboard.Record(r.repo, r.build, r.stage)
}

func (r *shownReport) Begin(ctx context.Context, stage drone.Stage) error {
	r.show(func(shown *drone.Stage) { *shown = stage })
	return r.Report.Begin(ctx, stage)
}

func (r *shownReport) Step(step drone.Step) {
	r.Report.Step(step)
	r.show(func(shown *drone.Stage) {
		shown.Status = drone.StatusRunning
		if step.Number <= len(shown.Steps) { // a stage that was taken over shows its steps at its end
			shown.Steps[step.Number-1] = &step
		}
	})
}

func (r *shownReport) End(ctx context.Context, stage drone.Stage) error {
	r.show(func(shown *drone.Stage) { *shown = stage })
	return r.Report.End(ctx, stage)
}

// finish keeps the dashboard from showing a stage that has left as running for ever.
func (r *shownReport) finish(result stage.Result) stage.Result {
	r.Close()
	if result.Status == stage.HandedOver {
		r.show(func(shown *drone.Stage) {
			shown.Status, shown.Error = drone.StatusSkipped, "another runner carries this stage on"
		})
	}
	return result
}
