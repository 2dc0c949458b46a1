// Package report ranks owners, repositories, pipelines and steps by what they reserve and do
// not use, or by their time, and writes that as a table, JSON or CSV. It only reads the history.
package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// Report answers a Query. The same history gives the same report, in whatever order it is read.
type Report struct {
	By   By   `json:"by"`
	Rank Rank `json:"rank"`
	// Since is the start of the first day that counts.
	Since  time.Time `json:"since"`
	Prices Prices    `json:"prices,omitzero"`
	// Pipelines counts those with a build in the period.
	Pipelines int `json:"pipelines"`
	// Total is that of the pods, under every ranking.
	Total Figures `json:"total"`
	// Notes say what the figures leave out.
	Notes   []string `json:"notes"`
	Omitted Omitted  `json:"omitted"`
	// Rows has the most waste or time first, and AtRisk the most urgent step.
	Rows   []*Row `json:"-"`
	AtRisk []*Row `json:"-"`

	// stored counts all pipelines, and covered and unreadable those that the query names.
	stored, covered, unreadable int
}

// Omitted stands for the rows beyond Query.Top.
type Omitted struct {
	Rows      int     `json:"rows"`
	Share     float64 `json:"share_of_waste"`
	TimeShare float64 `json:"share_of_time"`
}

// Row is an owner, a repository, a pipeline or a step.
type Row struct {
	Owner    string `json:"owner"`
	Repo     string `json:"repo,omitempty"`
	Pipeline string `json:"pipeline,omitempty"`
	Platform string `json:"platform,omitempty"`
	Step     *Step  `json:"step,omitempty"`
	// Share is this row's part of all rows' waste, from 0 to 1. TimeShare is that of their time.
	Share     float64 `json:"share_of_waste"`
	TimeShare float64 `json:"share_of_time"`
	Figures
}

// Step is what only a step's row has.
type Step struct {
	Name  string `json:"name"`
	Image string `json:"image"`
	Clone bool   `json:"clone"`
	Kills int    `json:"kills"`
	Advice
}

// PipelineAndPlatform leaves the usual platform out.
func (r *Row) PipelineAndPlatform() string {
	if r.Platform == "" || r.Platform == "linux/amd64" {
		return r.Pipeline
	}
	return r.Pipeline + " (" + r.Platform + ")"
}

// MaxReserved is the weight of the row with the longest bar.
func (r *Report) MaxReserved() (weight float64) {
	for _, row := range r.Rows {
		weight = max(weight, row.Weight.Reserved)
	}
	return weight
}

// WriteJSON writes one object. It encodes a row at a time, as all steps of a large history can take more memory than a daemon has.
func (r *Report) WriteJSON(w io.Writer) error {
	head, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	write := func(part string) { _, _ = out.WriteString(part) } // Flush reports the error
	write(string(bytes.TrimSuffix(head, []byte("\n}"))))
	for i, rows := range [][]*Row{r.Rows, r.AtRisk} {
		write(",\n  \"" + []string{"rows", "at_risk"}[i] + "\": [")
		separator := ""
		for _, row := range rows {
			line, err := json.Marshal(row)
			if err != nil {
				return err
			}
			write(separator + "\n    " + text.EscapeJSON(string(line)))
			separator = ","
		}
		write("\n  ]")
	}
	write("\n}\n")
	return out.Flush()
}
