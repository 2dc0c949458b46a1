package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

const (
	narrowestBar, widestBar = 6, 30
	// A wider line of prose is hard to read.
	widestProse = 110
	// shownAtRisk is how many of the steps at risk a table of owners or repositories names.
	shownAtRisk = 5
)

// Table writes the report for a terminal of the given width. Its figures need 72 columns.
func (r *Report) Table(width int) string {
	t := &terminal{report: r, width: width}
	t.totals()
	t.ranking()
	if r.By != ByStep {
		t.changesAndFailures()
	}
	t.atRisk()
	t.line("")
	for _, note := range r.Notes {
		t.prose("", "Note: "+note)
	}
	return strings.TrimRight(t.text.String(), "\n") + "\n"
}

type terminal struct {
	report *Report
	width  int
	text   strings.Builder
}

func (t *terminal) line(text string) { t.text.WriteString(strings.TrimRight(text, " ") + "\n") }

// prose wraps text, and indents its further lines a little more.
func (t *terminal) prose(indent, text string) {
	line := indent
	for i, word := range strings.Fields(text) {
		if i > 0 && uniseg.StringWidth(line+word) > min(t.width, widestProse) {
			t.line(line)
			line = indent + "  "
		}
		line += word + " "
	}
	t.line(line)
}

func (t *terminal) totals() {
	r, total := t.report, t.report.Total
	t.prose("", fmt.Sprintf("%s of %s since %s", Counted(total.Builds, "build"), Counted(r.Pipelines, "pipeline"), r.Since.Format("2006-01-02 15:04 MST")))
	const layout = "  %-10s  %8s  %6s  %6s %-6s  %12s"
	t.line(fmt.Sprintf(layout, "", "reserved", "used", "waste", "", "not measured"))
	row := func(unit string, h Hours) {
		part := "(" + Percent(h.Waste, h.Reserved) + ")"
		if h.IsUnknown() {
			part = ""
		}
		t.line(fmt.Sprintf(layout, unit, Number(h.Reserved), h.Known(h.Used), h.Known(h.Waste), part, Number(h.Unmeasured)))
	}
	row("core-hours", total.CPU)
	row("GiB-hours", total.Memory)
	if total.Cost != nil {
		row("cost", *total.Cost)
	}
	t.line("")
	for _, c := range total.Changes() {
		effect := c.CPU + " and " + c.Memory
		if c.Cost != "" {
			effect += ", which " + c.Cost
		}
		t.prose("", fmt.Sprintf("Under %s, pods would reserve %s (%s).", c.Setting, effect, c.Percent))
	}
	if len(total.Failures) > 0 {
		t.prose("", fmt.Sprintf("%s failed: %s.", Counted(total.Failures.Count(), "build"), total.Failures))
	}
}

// ranking gives a name a line of its own where the figures leave no room for it.
func (t *terminal) ranking() {
	r := t.report
	figures := rankingFigures(r)
	names, room := t.nameWidth(), t.width-len(figures[0])-len("  []")
	stacked := r.By == ByStep || names > room-narrowestBar
	if stacked {
		names = 0
	}
	longest, barWidth := r.MostReserved(), min(max(room-names, narrowestBar), widestBar)
	t.line("")
	t.line(pad("", names+len("  []")+barWidth) + figures[0])
	t.line(pad("Most waste", names+len("  []")+barWidth) + figures[1])
	for i, row := range r.Rows {
		name := row.label()
		if stacked {
			t.prose("", name+row.runs())
			name = ""
		}
		t.line(pad(name, names) + "  " + bar(row.Weight, longest, barWidth) + figures[i+2])
		t.advice(row.Step)
	}
	t.line("  # used   - waste   ? not measured")
	if r.Omitted.Rows > 0 {
		t.prose("", fmt.Sprintf("and %s more, with %s of the waste; --top 0 shows all", Count(r.Omitted.Rows), Percent(r.Omitted.Share, 1)))
	}
}

// rankingFigures gives two lines of headings and one for each row, all of one length.
func rankingFigures(r *Report) []string {
	cells := [][]string{{"reserved", "used", "waste", "reserved", "used", "waste", "waste"}}
	last := "% of"
	for _, row := range r.Rows {
		var line []string
		for _, h := range []Hours{row.CPU, row.Memory} {
			line = append(line, Number(h.Reserved), h.Known(h.Used), h.Known(h.Waste))
		}
		cells = append(cells, append(line, row.Rank()))
	}
	if r.Total.Cost != nil {
		last, cells[0][6] = "waste", "cost"
	}
	var w [7]int
	for _, line := range cells {
		for i, cell := range line {
			w[i] = max(w[i], len(cell), len(last))
		}
	}
	ruled := func(title string, width int) string { return title + " " + strings.Repeat("-", width-len(title)-1) }
	lines := []string{fmt.Sprintf("  %s  %s  %*s", ruled("core-hours", w[0]+w[1]+w[2]+2), ruled("GiB-hours", w[3]+w[4]+w[5]+2), w[6], last)}
	for _, c := range cells {
		lines = append(lines, fmt.Sprintf("  %*s %*s %*s  %*s %*s %*s  %*s", w[0], c[0], w[1], c[1], w[2], c[2], w[3], c[3], w[4], c[4], w[5], c[5], w[6], c[6]))
	}
	return lines
}

func bar(h Hours, longest float64, width int) string {
	cells := func(n float64) int {
		return min(int(math.Round(float64(width)*max(n, 0)/max(longest, math.SmallestNonzeroFloat64))), width)
	}
	used, measured, reserved := cells(h.Measured()-h.Waste), cells(h.Measured()), cells(h.Reserved)
	return "[" + pad(strings.Repeat("#", used)+strings.Repeat("-", measured-used)+strings.Repeat("?", reserved-measured), width) + "]"
}

func (t *terminal) advice(step *Step) {
	if step == nil || step.Verdict == Fine {
		return
	}
	t.prose("  ", step.Why)
	if step.Proposal.YAML != "" {
		t.prose("  ", step.Proposal.YAML)
	}
}

// changesAndFailures lists as many reasons as the line has room for.
func (t *terminal) changesAndFailures() {
	const layout = "  %6s  %6s %9s %5s  %7s  "
	names, figuresWidth := t.nameWidth(), len(fmt.Sprintf(layout, "", "", "", "", ""))
	stacked := names+figuresWidth+len("123 step_failed, ...") > t.width
	if stacked {
		names = 0
	}
	t.line("")
	t.line(pad("", names) + fmt.Sprintf("  %6s  %22s  %7s", "", "--- reserved under ---", "steps"))
	t.line(pad("", names) + fmt.Sprintf(layout, "builds", "apply", "unwritten", "peak", "at risk") + "failed")
	for _, row := range t.report.Rows {
		name, c := row.label(), row.Changes()
		if stacked {
			t.line(name)
			name = ""
		}
		line := pad(name, names) + fmt.Sprintf(layout, Count(row.Builds), c[0].Percent, c[1].Percent, c[2].Percent, Count(row.StepsAtRisk))
		t.line(line + fitted(row.Failures.counted(), t.width-uniseg.StringWidth(line)))
	}
}

func fitted(parts []string, room int) string {
	text := strings.Join(parts, ", ")
	for n := len(parts) - 1; n >= 0 && uniseg.StringWidth(text) > room; n-- {
		text = strings.Join(append(parts[:n:n], "..."), ", ")
	}
	return text
}

func (t *terminal) atRisk() {
	r := t.report
	t.line("")
	if r.Total.StepsAtRisk == 0 {
		t.line("No measured step is at risk of running out of memory.")
		return
	}
	shown := r.AtRisk
	if r.By != ByStep {
		shown = shown[:min(len(shown), shownAtRisk)]
	}
	t.line(Counted(r.Total.StepsAtRisk, "step") + " at risk of running out of memory")
	for _, row := range shown {
		t.prose("", row.label()+row.runs())
		t.advice(row.Step)
	}
	if more := r.Total.StepsAtRisk - len(shown); more > 0 {
		t.prose("", fmt.Sprintf("and %s more; --by step --top 0 shows all", Count(more)))
	}
}

func (t *terminal) nameWidth() (width int) {
	for _, row := range t.report.Rows {
		width = max(width, uniseg.StringWidth(row.label()))
	}
	return width
}

func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(width-uniseg.StringWidth(text), 0))
}

func (r *Row) label() string {
	switch {
	case r.Step != nil:
		return text.Label(r.Repo) + " > " + text.Label(r.PipelineAndPlatform()) + " > " + text.Label(r.Step.Name)
	case r.Repo != "":
		return text.Label(r.Repo)
	}
	return text.Label(r.Owner)
}

// runs is for a step, which has no line in the table of builds and failures.
func (r *Row) runs() string {
	switch {
	case r.Step == nil:
		return ""
	case len(r.Failures) == 0:
		return " (" + Counted(r.Builds, "build") + ")"
	}
	return " (" + Counted(r.Builds, "build") + "; failed: " + r.Failures.String() + ")"
}
