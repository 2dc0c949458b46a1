package report

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// WriteCSV writes a header, and a line for each row.
func (r *Report) WriteCSV(w io.Writer) error {
	columns, out := r.columns(), csv.NewWriter(w)
	line := make([]string, len(columns))
	for i, c := range columns {
		line[i] = c.name
	}
	_ = out.Write(line) // out.Error reports a failure
	for _, row := range r.Rows {
		for i, c := range columns {
			line[i] = c.value(row)
		}
		_ = out.Write(line)
	}
	out.Flush()
	return out.Error()
}

type column struct {
	name  string
	value func(*Row) string
}

func textColumn(name string, value func(*Row) string) column {
	return column{name, func(r *Row) string { return cell(value(r)) }}
}

func numberColumn[N int | int64 | float64](name string, value func(*Row) N) column {
	return column{name, func(r *Row) string { return strconv.FormatFloat(float64(value(r)), 'f', -1, 64) }}
}

// sizeColumn leaves a figure that is not set empty.
func sizeColumn(name string, value func(*Step) int64) column {
	return column{name, func(r *Row) string {
		if n := value(r.Step); n > 0 {
			return strconv.FormatInt(n, 10)
		}
		return ""
	}}
}

func (r *Report) columns() []column {
	columns := []column{textColumn("owner", func(r *Row) string { return r.Owner })}
	if r.By != ByOwner {
		columns = append(columns, textColumn("repo", func(r *Row) string { return r.Repo }))
	}
	if r.By == ByPipeline || r.By == ByStep {
		columns = append(columns,
			textColumn("pipeline", func(r *Row) string { return r.Pipeline }),
			textColumn("platform", func(r *Row) string { return r.Platform }))
	}
	if r.By == ByStep {
		columns = append(columns, textColumn("step", func(r *Row) string { return r.Step.Name }))
	}
	columns = append(columns,
		numberColumn("builds", func(r *Row) int { return r.Builds }),
		numberColumn("share_of_waste", func(r *Row) float64 { return r.Share }))
	columns = append(columns, r.hoursColumns("core_hours", func(r *Row) *Hours { return &r.CPU })...)
	columns = append(columns, r.hoursColumns("gib_hours", func(r *Row) *Hours { return &r.Memory })...)
	if r.Total.Cost != nil {
		columns = append(columns, r.hoursColumns("cost", func(r *Row) *Hours { return r.Cost })...)
	}
	columns = append(columns,
		numberColumn("steps_at_risk", func(r *Row) int { return r.StepsAtRisk }),
		numberColumn("failed", func(r *Row) int { return r.Failures.Count() }),
		column{"failures", failuresCell})
	if r.By == ByStep {
		columns = append(columns, stepColumns()...)
	}
	return append(columns, timeColumns()...)
}

func timeColumns() []column {
	columns := []column{
		numberColumn("share_of_time", func(r *Row) float64 { return r.TimeShare }),
		numberColumn("time_builds", func(r *Row) int { return r.Time.Builds }),
		numberColumn("time_seconds", func(r *Row) float64 { return r.Time.Seconds }),
		numberColumn("time_mean_seconds", func(r *Row) float64 { return r.Time.Mean }),
		numberColumn("time_critical_seconds", func(r *Row) float64 { return r.Time.Critical }),
		{"time_trend", func(r *Row) string {
			if r.Time.Trend == nil {
				return ""
			}
			return strconv.FormatFloat(*r.Time.Trend, 'f', -1, 64)
		}},
	}
	for kind := range timeline.Kinds {
		if kind != timeline.Work && kind != timeline.Shell { // a stage with a shell is not in the history
			columns = append(columns, numberColumn("time_waits_"+kind.String(), func(r *Row) float64 { return r.Time.Waits[kind] }))
		}
	}
	return columns
}

func (r *Report) hoursColumns(prefix string, hours func(*Row) *Hours) (columns []column) {
	names := []string{"reserved", "used", "waste", "unreserved", "unmeasured"}
	if r.By != ByStep {
		names = append(names, "apply_saves", "unwritten_saves", "peak_saves")
	}
	for i, name := range names {
		columns = append(columns, numberColumn(prefix+"_"+name, func(r *Row) float64 { return *hours(r).fields()[i] }))
	}
	return columns
}

func stepColumns() []column {
	return []column{
		numberColumn("kills", func(r *Row) int { return r.Step.Kills }),
		textColumn("verdict", func(r *Row) string { return string(r.Step.Verdict) }),
		sizeColumn("reserves_cpu_millicores", func(s *Step) int64 { return s.Reserves.CPU }),
		sizeColumn("reserves_memory_bytes", func(s *Step) int64 { return s.Reserves.Memory }),
		sizeColumn("needs_cpu_millicores", func(s *Step) int64 { return s.Needs.CPU }),
		sizeColumn("needs_memory_bytes", func(s *Step) int64 { return s.Needs.Memory }),
		sizeColumn("write_cpu_millicores", func(s *Step) int64 { return s.Proposal.Requests.CPU }),
		sizeColumn("write_memory_bytes", func(s *Step) int64 { return s.Proposal.Requests.Memory }),
		sizeColumn("write_memory_limit_bytes", func(s *Step) int64 { return s.Proposal.Limits.Memory }),
	}
}

func failuresCell(r *Row) string {
	var parts []string
	for _, reason := range r.Failures.Reasons() {
		parts = append(parts, reason+":"+strconv.Itoa(r.Failures[reason]))
	}
	return cell(strings.Join(parts, " "))
}

const months = `jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?`

var (
	// notText matches what a spreadsheet would take for a formula, a number, a date or a truth value.
	notText = regexp.MustCompile(`(?i)^(\PL|(true|false)$|(` + months + `)[-./ ]*\d[-\d./, ]*$)`)
	// Where the list separator is a semicolon, a spreadsheet starts a cell after each one, even inside quotes.
	formulaInside = regexp.MustCompile(`;([\s"]*[-=+@])`)
)

// cell marks a name as text, with the apostrophe that spreadsheets use for that.
func cell(name string) string {
	name = formulaInside.ReplaceAllString(text.Escape(name), ";'$1")
	if notText.MatchString(name) {
		return "'" + name
	}
	return name
}
