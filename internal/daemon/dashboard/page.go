package dashboard

import (
	"bytes"
	"embed"
	"encoding/json"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/overview"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

//go:embed pages
var files embed.FS

var pages = template.Must(template.New("").Funcs(template.FuncMap{
	"name":       text.Escape,
	"number":     report.Number,
	"duration":   report.Duration,
	"count":      report.Count,
	"percent":    report.Percent,
	"took":       timeline.Format,
	"ago":        overview.Ago,
	"iso":        func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"capital":    capital,
	"sentences":  sentences,
	"howToWrite": func() string { return report.HowToWrite },
	"part":       func(n, of int) string { return percentage(float64(n), float64(of)) },
}).ParseFS(files, "pages/*.html"))

// section is an item of the menu. The zero one is the report.
type section int

const (
	inReport section = iota
	inStages
	inLog
	nowhere
)

// frame is what every page has above its content.
type frame struct {
	Title, Subtitle string
	Trail           []link
	// These are the choices beside the title.
	Orders, Rankings, Periods, Filters, Refresh []link
	// Notices say what the page lacks, and why.
	Notices []report.Problem

	section section
}

type link struct {
	Text, URL string
	Current   bool
}

// Menu leads to every section.
func (f frame) Menu() []link {
	return []link{{"Stages", stagesPath, f.section == inStages}, {"Report", reportPath, f.section == inReport}, {"Log", logPath, f.section == inLog}}
}

// page is any type that embeds a frame.
type page interface{ Menu() []link }

// emptyPage says why there is nothing to show.
type emptyPage struct {
	frame
	Problem report.Problem
}

var noCluster = report.Problem{Cause: "The runner has not reached the cluster yet.", Cure: "Its log says why."}

// sentences shows the runner's own words, which begin as an error does, and may have several lines.
func sentences(words string) string {
	lines := strings.Split(words, "\n")
	for i := range lines {
		lines[i] = text.Escape(lines[i])
	}
	return capital(strings.Join(lines, "\n"))
}

// capital leaves alone a first word that may be a name or a path.
func capital(words string) string {
	first, _, _ := strings.Cut(words, " ")
	if first == "" || strings.Trim(first, "abcdefghijklmnopqrstuvwxyz") != "" {
		return words
	}
	return strings.ToUpper(words[:1]) + words[1:]
}

func serveJSON[Value overview.Overview | *summary.Stage](w http.ResponseWriter, value Value) {
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // the reader has gone away
}

func render(w http.ResponseWriter, status int, name string, p page) {
	var text bytes.Buffer
	if err := pages.ExecuteTemplate(&text, name, p); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	w.Write(text.Bytes())
}
