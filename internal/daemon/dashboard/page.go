package dashboard

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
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
	Title, Subtitle                  string
	Trail, Orders, Rankings, Periods []link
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
	return []link{{"Stages", "/", f.section == inStages}, {"Report", reportPath, f.section == inReport}, {"Log", "/logs", f.section == inLog}}
}

// page is any type that embeds a frame.
type page interface{ Menu() []link }

// emptyPage says why there is nothing to show.
type emptyPage struct {
	frame
	Problem report.Problem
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
