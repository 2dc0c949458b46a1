package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/overview"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

// stagePage has one stage's cause, its timeline and its sizes.
type stagePage struct {
	frame
	summary.Stage
	Now   time.Time
	Facts []overview.Fact
	Gantt gantt
	// Lines are those of this replica's log.
	Lines []logLine
}

var noSuchStage = report.Problem{
	Cause: "The runner knows no stage of this ID.",
	Cure:  "It keeps only the latest stages and failures of each pipeline. The Drone server has every build.",
}

func (d *Dashboard) serveStage(w http.ResponseWriter, r *http.Request) {
	request, ok := d.readRequest(w, r)
	if !ok {
		return
	}
	at := request.at
	switch found := overview.Find(r.Context(), request.source, at.id, time.Now()); {
	case found.Stage == nil:
		request.explain(w, http.StatusNotFound, found.Gaps, noSuchStage)
	case request.asJSON:
		serveJSON(w, found.Stage)
	default:
		page := newStagePage(at, found)
		page.Lines = d.log.lines(func(line logLine) bool { return line.Stage == at.id })
		if !found.Stage.HasEnded() {
			page.Refresh, page.Notices = at.refreshing(w), found.LiveGaps
		}
		render(w, http.StatusOK, "stage", page)
	}
}

func newStagePage(at stagesAddress, found overview.Lookup) stagePage {
	stage := *found.Stage
	page := stagePage{Stage: stage, Now: found.Now, Facts: overview.Facts(stage), Gantt: newGantt(stage)}
	about := slices.DeleteFunc([]string{"Pipeline " + stage.Pipeline, stage.Trigger(), stage.Author}, func(part string) bool { return part == "" })
	page.frame = frame{Title: stage.Name(), Subtitle: strings.Join(about, " · "), Trail: []link{{Text: "All stages", URL: at.list("")}}, section: inStages}
	if stage.Repo != "" {
		page.Trail = append(page.Trail, link{Text: stage.Repo, URL: at.list(stage.Repo)})
	}
	return page
}

// History is the address of a step's page in the report, or empty for one that has not run.
func (p stagePage) History(step summary.Step) string {
	if !p.HasEnded() || step.Used == nil {
		return ""
	}
	key := history.Key{Repo: p.Repo, Pipeline: p.Pipeline, Platform: p.Platform}.Stored()
	return address{repo: key.Repo, step: &stepName{key.Pipeline, key.Platform, step.Name}}.String()
}

// gauge sets what a step needed of one resource against its size.
type gauge struct {
	Need, Size string
	Boxes      []box
}

// Gauges are those of memory and CPU.
func (p stagePage) Gauges(step summary.Step) []gauge {
	return []gauge{p.gauge(step, quantity.Memory), p.gauge(step, quantity.CPU)}
}

// gauge draws all steps to one scale.
func (p stagePage) gauge(step summary.Step, r quantity.Resource) gauge {
	var full int64
	for _, other := range p.Steps {
		needed, _ := other.Needed(r)
		full = max(full, needed, other.Reserved.Get(r))
	}
	needed, _ := step.Needed(r)
	reserved, limit := step.Reserved.Get(r), step.Limit.Get(r)
	g := gauge{Need: cmp.Or(step.Need(r), "–")}
	if reserved > 0 {
		g.Size = r.About(reserved) + " reserved"
	}
	if limit > 0 {
		g.Size = strings.TrimPrefix(fmt.Sprintf("%s, limit\u00a0%s", g.Size, r.About(limit)), ", ")
	}
	add := func(class string, from, to int64) {
		if to > from {
			g.Boxes = append(g.Boxes, box{Class: class, X: percentage(float64(from), float64(full)), Width: percentage(float64(to-from), float64(full))})
		}
	}
	if needed < 0 {
		add("unknown", 0, reserved)
		return g
	}
	add("used", 0, min(needed, reserved))
	add("spare", needed, reserved)
	add("over", reserved, needed)
	return g
}
