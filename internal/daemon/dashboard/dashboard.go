// Package dashboard serves the runner's pages: runner-go's, of recent stages and log
// entries, and those of the report. It touches only the logger and the history that it is given.
package dashboard

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/99designs/basicauth-go"
	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/handler/router"
	loghistory "github.com/drone/runner-go/logger/history"
	"github.com/drone/runner-go/pipeline"
	"github.com/drone/runner-go/pipeline/reporter/history"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
)

// maxStages is all that runner-go's History will hold.
const maxStages = 25

// Dashboard remembers recent stages. It is safe for concurrent use.
type Dashboard struct {
	ui config.UI
	// logs is nil if the dashboard is off.
	logs   *loghistory.Hook
	report *reportPages

	mu sync.Mutex
	// stages has the oldest first. Its states are replaced, never changed.
	stages []*pipeline.State
}

// New starts to keep the logger's recent entries, unless the dashboard is off.
// A stage's page shows the entries whose int64 field "stage.id" is the stage's ID.
func New(settings *config.Config, logger *logrus.Logger) *Dashboard {
	d := &Dashboard{ui: settings.UI, report: &reportPages{settings: settings}}
	if !d.ui.Disable && d.ui.Password != "" {
		d.logs = loghistory.New()
		logger.AddHook(d.logs)
	}
	return d
}

// SetHistory gives the report its source, once the cluster has answered.
func (d *Dashboard) SetHistory(source report.Source) {
	source = promptSource{source, semaphore.NewWeighted(1)}
	d.report.source.Store(&source)
}

// Handler serves /, /view, /logs, /report and /static/, or 404 if the dashboard is off.
func (d *Dashboard) Handler() http.Handler {
	if d.logs == nil {
		return http.NotFoundHandler()
	}
	access := router.Config{Username: d.ui.Username, Password: d.ui.Password, Realm: d.ui.Realm}
	login := basicauth.New(access.Realm, map[string][]string{access.Username: {access.Password}})
	routes := http.NewServeMux()
	routes.Handle(reportPath, login(d.report))
	routes.Handle(reportPath+"/{$}", login(d.report))
	routes.Handle(stepPath, login(d.report))
	routes.HandleFunc(reportPath+"/style.css", serveStyles)
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		router.New(d.history(r.Context()), d.logs, access).ServeHTTP(withReportInMenu{w}, r)
	})
	return routes
}

// Record takes a stage's new state, and keeps a copy.
func (d *Dashboard) Record(repo drone.Repo, build drone.Build, stage drone.Stage) {
	if d.logs == nil {
		return
	}
	state := snapshot(repo, build, stage)
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := slices.IndexFunc(d.stages, func(s *pipeline.State) bool { return s.Stage.ID == stage.ID }); i >= 0 {
		d.stages[i] = state
		return
	}
	if len(d.stages) == maxStages {
		oldest := max(slices.IndexFunc(d.stages, ended), 0)
		d.stages = slices.Delete(d.stages, oldest, oldest+1)
	}
	d.stages = append(d.stages, state)
}

// history is made for each request, as one that is full drops its newest stages.
func (d *Dashboard) history(ctx context.Context) *history.History {
	d.mu.Lock()
	defer d.mu.Unlock()
	h := history.New(pipeline.NopReporter())
	for _, state := range d.stages {
		_ = h.ReportStage(ctx, state) // only the reporter behind it could fail
	}
	return h
}

func ended(s *pipeline.State) bool {
	return s.Stage.Status != drone.StatusPending && s.Stage.Status != drone.StatusRunning
}

// snapshot leaves out what may be secret: the index is also served as JSON.
func snapshot(repo drone.Repo, build drone.Build, stage drone.Stage) *pipeline.State {
	repo.Secret, repo.Signer, repo.Build = "", "", drone.Build{}
	build.Params, build.Stages = nil, nil
	stage.DependsOn, stage.Labels = slices.Clone(stage.DependsOn), maps.Clone(stage.Labels)
	stage.Steps = slices.Clone(stage.Steps)
	for i, step := range stage.Steps {
		own := *step
		own.DependsOn = slices.Clone(step.DependsOn)
		stage.Steps[i] = &own
	}
	return &pipeline.State{Repo: &repo, Build: &build, Stage: &stage}
}
