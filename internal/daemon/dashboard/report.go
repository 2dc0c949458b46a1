package dashboard

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
)

// reportPages keep nothing of their own, so every replica shows the same.
type reportPages struct {
	settings *config.Config
	// source is nil until the cluster has answered.
	source atomic.Pointer[report.Source]
}

func (p *reportPages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	at, source := addressOf(r.URL), p.source.Load()
	query, err := at.query()
	query.Prices, query.Now = report.PricesOf(p.settings), time.Now()
	switch {
	case err != nil:
		explain(w, at, http.StatusBadRequest, report.Problem{Cause: "This address is not valid.", Cure: err.Error() + "."})
	case source == nil:
		explain(w, at, http.StatusServiceUnavailable, noCluster)
	case at.step != nil:
		err = p.serveStep(r.Context(), w, at, *source, query)
		p.explainError(w, at, err)
	default:
		err = p.serveRanking(r.Context(), w, at, *source, query)
		p.explainError(w, at, err)
	}
}

func (p *reportPages) explainError(w http.ResponseWriter, at address, err error) {
	if errors.Is(err, errSlow) {
		explain(w, at, http.StatusServiceUnavailable, slowAPI)
	} else if err != nil {
		explain(w, at, http.StatusServiceUnavailable, report.WhyFailed(err, p.settings))
	}
}

func (p *reportPages) serveRanking(ctx context.Context, w http.ResponseWriter, at address, source report.Source, query report.Query) error {
	r, err := report.Build(ctx, source, query)
	switch {
	case err != nil:
	case at.output == "json":
		w.Header().Set("Content-Type", "application/json")
		_ = r.WriteJSON(w) // the reader has gone away
	case at.output == "csv":
		w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		w.Header().Set("Content-Disposition", `attachment; filename="report-by-`+string(r.By)+`.csv"`)
		w.Write([]byte("\ufeff")) // or Excel does not read it as UTF-8
		_ = r.WriteCSV(w)
	case len(r.Rows) == 0:
		page := emptyPage{rankingFrame(at), r.WhyEmpty(p.settings)}
		page.Notices = r.Gaps(p.settings)
		render(w, http.StatusOK, "empty", page)
	default:
		page := newRankingPage(at, r)
		page.Notices = r.Gaps(p.settings)
		render(w, http.StatusOK, page.template(), page)
	}
	return err
}

func (p *reportPages) serveStep(ctx context.Context, w http.ResponseWriter, at address, source report.Source, query report.Query) error {
	detail, err := report.Find(ctx, source, query, at.step.pipeline, at.step.platform, at.step.name)
	switch {
	case err != nil:
	case detail == nil:
		explain(w, at, http.StatusNotFound, report.Problem{Cause: "This step has no history.", Cure: "It may have been renamed, or its history may have expired or been removed."})
	default:
		render(w, http.StatusOK, "step", newStepPage(at, detail, report.Gaps(p.settings)))
	}
	return err
}

func explain(w http.ResponseWriter, at address, status int, problem report.Problem) {
	if at.output != "" {
		http.Error(w, problem.String(), status)
		return
	}
	render(w, status, "empty", emptyPage{frame{Title: "Report", Trail: at.trail()}, problem})
}
