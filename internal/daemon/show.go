package daemon

import (
	"context"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/server"
)

// logOf gives the entry for lines about a stage. The dashboard finds them by stage.id.
func (d *Daemon) logOf(job intake.Job) *logrus.Entry {
	return d.log.WithFields(logrus.Fields{"repo": job.Repo.Slug, "build": job.Build.Number, "stage": job.Stage.Name, "stage.id": job.Stage.ID})
}

// shown is a report that the dashboard gets too.
type shown struct {
	*server.Report
	record func(drone.Stage)
	stage  drone.Stage
}

func (d *Daemon) show(job intake.Job, report *server.Report) *shown {
	return &shown{Report: report, stage: *job.Stage, record: func(stage drone.Stage) { d.dashboard.Record(*job.Repo, *job.Build, stage) }}
}

func (s *shown) Begin(ctx context.Context, stage drone.Stage) error {
	s.stage = stage
	s.record(stage)
	return s.Report.Begin(ctx, stage)
}

func (s *shown) Step(step drone.Step) {
	s.Report.Step(step)
	if step.Number <= len(s.stage.Steps) { // a stage that was taken over shows its steps at its end
		s.stage.Steps[step.Number-1] = &step
	}
	s.record(s.stage)
}

func (s *shown) End(ctx context.Context, stage drone.Stage) error {
	s.record(stage)
	return s.Report.End(ctx, stage)
}

// handedOver keeps the dashboard from showing a stage as running for ever.
func (s *shown) handedOver() {
	s.stage.Status, s.stage.Error = drone.StatusSkipped, "another runner carries this stage on"
	s.record(s.stage)
}
