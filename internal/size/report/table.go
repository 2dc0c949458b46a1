package report

import (
	"fmt"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

const (
	minBarWidth, maxBarWidth = 6, 30
	// A wider line of prose is hard to read.
	maxProseWidth = 110
	// shownAtRisk is how many of the steps at risk a table of owners or repositories names.
	shownAtRisk = 5
)

// Table writes the report for a terminal of the given width. Its figures need 72 columns.
func (r *Report) Table(width int) string {
	t := &terminal{report: r, width: width}
	t.prose("", fmt.Sprintf("%s of %s since %s", Counted(r.Total.Builds, "build"), Counted(r.Pipelines, "pipeline"), r.Since.Format("2006-01-02 15:04 MST")))
	if r.Rank == MostTime {
		t.prose("", r.Total.Time.sentence())
		t.timeRanking()
	} else {
		t.waste()
	}
	t.line("")
	for _, note := range r.Notes {
		t.prose("", "Note: "+note)
	}
	return strings.TrimRight(t.out.String(), "\n") + "\n"
}

type terminal struct {
	report *Report
	width  int
	out    strings.Builder
}

func (t *terminal) line(lines ...string) {
	for _, line := range lines {
		t.out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
}

// prose wraps a paragraph, and indents its further lines a little more.
func (t *terminal) prose(indent, words string) {
	line := indent
	for i, word := range strings.Fields(words) {
		if i > 0 && text.Width(line+word) > min(t.width, maxProseWidth) {
			t.line(line)
			line = indent + "  "
		}
		line += word + " "
	}
	t.line(line)
}

func (t *terminal) waste() {
	t.totals()
	t.ranking()
	if t.report.By != ByStep {
		t.changesAndFailures()
	}
	t.atRisk()
}

func (t *terminal) totals() {
	total := t.report.Total
	rows := [][]string{{"", "reserved", "  used", " waste", "      ", "not measured"}}
	add := func(unit string, h Hours) {
		part := "(" + Percent(h.Waste, h.Reserved) + ")"
		if h.IsUnknown() {
			part = ""
		}
		rows = append(rows, []string{unit, Number(h.Reserved), h.Known(h.Used), h.Known(h.Waste), part, Number(h.Unmeasured)})
	}
	add("core-hours", total.CPU)
	add("GiB-hours", total.Memory)
	if total.Cost != nil {
		add("cost", *total.Cost)
	}
	t.line(text.Align("  <  >  >  > <  >", rows)...)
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
	if total.Time.Builds > 0 {
		t.prose("", total.Time.sentence()+" --rank time shows whose.")
	}
}

// ranking gives a name a line of its own where the figures leave no room for it.
func (t *terminal) ranking() {
	r := t.report
	figures := rankingFigures(r)
	names, room := t.nameWidth(), t.width-len(figures[0])-len("  []  ")
	isStacked := r.By == ByStep || names > room-minBarWidth
	if isStacked {
		names = 0
	}
	full, barWidth := r.MaxReserved(), min(max(room-names, minBarWidth), maxBarWidth)
	bars := make([][]string, len(r.Rows))
	for i, row := range r.Rows {
		h := row.Weight
		bars[i] = []string{row.labelUnless(isStacked), text.Bar(barWidth, full, "#-?", h.Measured()-h.Waste, h.Measured(), h.Reserved)}
	}
	lines := sideBySide("<  <", append([]string{"", "Most waste"}, text.Align("<  <", bars)...), figures)
	t.line("", lines[0], lines[1])
	for i, row := range r.Rows {
		if isStacked {
			t.prose("", row.label()+row.runs())
		}
		t.line(lines[i+2])
		t.advice(row.Step)
	}
	t.line("  # used   - waste   ? not measured")
	if r.Omitted.Rows > 0 {
		t.prose("", fmt.Sprintf("and %s more, with %s of the waste; --top 0 shows all", Count(r.Omitted.Rows), Percent(r.Omitted.Share, 1)))
	}
}

// rankingFigures gives two lines of headings and one for each row, all of one length.
func rankingFigures(r *Report) []string {
	ranks := []string{"% of", "waste"}
	if r.Total.Cost != nil {
		ranks = []string{"waste", "cost"}
	}
	headings := []string{"reserved", "used", "waste"}
	cpu, memory := [][]string{headings}, [][]string{headings}
	cells := func(h Hours) []string { return []string{Number(h.Reserved), h.Known(h.Used), h.Known(h.Waste)} }
	for _, row := range r.Rows {
		cpu, memory, ranks = append(cpu, cells(row.CPU)), append(memory, cells(row.Memory)), append(ranks, row.Rank())
	}
	titled := func(title string, rows [][]string) []string {
		lines := text.Align("> > >", rows)
		return append([]string{title + " " + strings.Repeat("-", len(lines[0])-len(title)-1)}, lines...)
	}
	return sideBySide("<  <  >", titled("core-hours", cpu), titled("GiB-hours", memory), ranks)
}

// sideBySide aligns blocks of as many lines each.
func sideBySide(layout string, blocks ...[]string) []string {
	rows := make([][]string, len(blocks[0]))
	for _, block := range blocks {
		for i, line := range block {
			rows[i] = append(rows[i], line)
		}
	}
	return text.Align(layout, rows)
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
	const figures = "  builds  --- reserved under ---  at risk  "
	isStacked := t.nameWidth()+len(figures+"123 step_failed, ...") > t.width
	names, builds, risks := []string{"", ""}, []string{"", "builds"}, []string{"steps", "at risk"}
	changes := [][]string{{" apply", "unwritten", " peak"}}
	for _, row := range t.report.Rows {
		c := row.Changes()
		names, builds, risks = append(names, row.labelUnless(isStacked)), append(builds, Count(row.Builds)), append(risks, Count(row.StepsAtRisk))
		changes = append(changes, []string{c[0].Percent, c[1].Percent, c[2].Percent})
	}
	lines := sideBySide("<  >  >  >", names, builds, append([]string{"--- reserved under ---"}, text.Align("> > >", changes)...), risks)
	t.line("", lines[0], lines[1]+"  failed")
	for i, row := range t.report.Rows {
		if isStacked {
			t.prose("", row.label())
		}
		line := lines[i+2] + "  "
		t.line(line + fitted(row.Failures.counted(), t.width-text.Width(line)))
	}
}

func fitted(parts []string, room int) string {
	list := strings.Join(parts, ", ")
	for n := len(parts) - 1; n >= 0 && text.Width(list) > room; n-- {
		list = strings.Join(append(parts[:n:n], "..."), ", ")
	}
	return list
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
		width = max(width, text.Width(row.label()))
	}
	return width
}

// labelUnless is empty where the label has a line of its own.
func (r *Row) labelUnless(isStacked bool) string {
	if isStacked {
		return ""
	}
	return r.label()
}

func (r *Row) label() string {
	switch {
	case r.Step != nil:
		return text.Label(r.Repo) + " > " + text.Label(r.PipelineAndPlatform()) + " > " + text.Label(r.Step.Name)
	case r.Pipeline != "":
		return text.Label(r.Repo) + " > " + text.Label(r.PipelineAndPlatform())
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
