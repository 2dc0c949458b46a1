package daemon

import (
	"context"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/server"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
)

// loggedReport is a report whose lines in the log name their stage.
type loggedReport struct {
	*server.Report
	log *logrus.Entry
}

func (d *Daemon) newReport(row drone.Stage) loggedReport {
	return loggedReport{d.server.Report(row, d.log), d.log}
}

func (r loggedReport) Describe(job intake.Job) { r.SetLogger(r.log.WithFields(stage.LogFields(job))) }

// run takes a stage to its end, and has the pages show what the cluster may not have of it.
func (d *Daemon) run(taking, holding context.Context, s *stage.Stage, report loggedReport) stage.Result {
	defer d.own.Hold(s)()
	result := s.Run(taking, holding)
	report.Close()
	if result.Unstored != nil {
		d.own.Keep(*result.Unstored)
	}
	return result
}
