// Package dashboard serves runner-go's pages of recent stages and log entries.
// It touches only the logger that it is given.
package dashboard

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/handler/router"
	loghistory "github.com/drone/runner-go/logger/history"
	"github.com/drone/runner-go/pipeline"
	"github.com/drone/runner-go/pipeline/reporter/history"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

// mostStages is all that runner-go's History will hold.
const mostStages = 25

// Dashboard remembers recent stages. It is safe for concurrent use.
type Dashboard struct {
	ui config.UI
	// logs is nil if the dashboard is off.
	logs *loghistory.Hook

	mu sync.Mutex
	// stages has the oldest first. Its states are replaced, never changed.
	stages []*pipeline.State
}

// New starts to keep the logger's recent entries, unless the dashboard is off.
// A stage's page shows the entries whose int64 field "stage.id" is the stage's ID.
func New(ui config.UI, logger *logrus.Logger) *Dashboard {
	d := &Dashboard{ui: ui}
	if !ui.Disable && ui.Password != "" {
		d.logs = loghistory.New()
		logger.AddHook(d.logs)
	}
	return d
}

// Handler serves /, /view, /logs and /static/, or 404 if the dashboard is off.
func (d *Dashboard) Handler() http.Handler {
	if d.logs == nil {
		return http.NotFoundHandler()
	}
	access := router.Config{Username: d.ui.Username, Password: d.ui.Password, Realm: d.ui.Realm}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		router.New(d.history(r.Context()), d.logs, access).ServeHTTP(w, r)
	})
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
	if len(d.stages) == mostStages {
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
