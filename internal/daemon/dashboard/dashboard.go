// Package dashboard serves the runner's pages: the stages, the report and the log. They have
// no script, and but for the log they keep nothing of their own, so every replica shows the same.
package dashboard

import (
	"net/http"
	"sync/atomic"

	"github.com/99designs/basicauth-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/overview"
)

// Dashboard is safe for concurrent use.
type Dashboard struct {
	settings *config.Config
	log      recentLog
	report   *reportPages
	// stages is nil until the cluster has answered.
	stages atomic.Pointer[overview.Source]
}

// New starts to keep the logger's recent entries, unless the pages are off.
// A stage's page shows the entries whose int64 field "stage.id" is the stage's ID.
func New(settings *config.Config, logger *logrus.Logger) *Dashboard {
	d := &Dashboard{settings: settings, report: &reportPages{settings: settings}}
	if d.whyOff() == "" {
		logger.AddHook(&d.log)
	}
	return d
}

func (d *Dashboard) whyOff() string {
	switch ui := d.settings.UI; {
	case ui.Password == "":
		return "The runner's pages are off, because they have no password. Set DRONE_UI_USERNAME and DRONE_UI_PASSWORD."
	case ui.Disable:
		return "The runner's pages are off, because DRONE_UI_DISABLE is set."
	}
	return ""
}

// SetHistory gives the report its source, once the cluster has answered.
func (d *Dashboard) SetHistory(source report.Source) {
	source = promptSource{source, semaphore.NewWeighted(1)}
	d.report.source.Store(&source)
}

// SetStages does the same for the stages.
func (d *Dashboard) SetStages(source overview.Source) { d.stages.Store(&source) }

// onlyOurStyles lets a page run no script, and load nothing from elsewhere.
const onlyOurStyles = "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'"

// Handler serves every page, or says with a 404 why they are off.
func (d *Dashboard) Handler() http.Handler {
	if why := d.whyOff(); why != "" {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, why, http.StatusNotFound) })
	}
	ui := d.settings.UI
	login := basicauth.New(ui.Realm, map[string][]string{ui.Username: {ui.Password}})
	routes := http.NewServeMux()
	routes.Handle(stagesPath+"{$}", login(http.HandlerFunc(d.serveStages)))
	routes.Handle(stagePath, login(http.HandlerFunc(d.serveStage)))
	routes.Handle(logPath, login(http.HandlerFunc(d.serveLog)))
	routes.Handle(reportPath, login(d.report))
	routes.Handle(reportPath+"/{$}", login(d.report))
	routes.Handle(stepPath, login(d.report))
	for _, name := range []string{"report.css", "stages.css", "icon.svg"} {
		routes.HandleFunc("/static/"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "pages/"+name) })
	}
	routes.HandleFunc("/", serveNotFound)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", onlyOurStyles)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}

func serveNotFound(w http.ResponseWriter, _ *http.Request) {
	render(w, http.StatusNotFound, "empty", emptyPage{
		frame{Title: "Not found", section: nowhere},
		report.Problem{Cause: "The runner has no page at this address.", Cure: "The menu leads to those that it has."},
	})
}
