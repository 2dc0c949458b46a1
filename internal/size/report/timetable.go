package report

import (
	"fmt"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// timeRanking gives each row a line for its name, one for its figures, and one for its waits if it has any.
func (t *terminal) timeRanking() {
	r := t.report
	figures := [][]string{{"builds", "in all", "each", "trend", "waiting", ""}}
	if r.By == ByStep {
		figures[0][5] = "critical"
	}
	for _, row := range r.Rows {
		spent, critical := row.Time, ""
		if r.By == ByStep {
			critical = Percent(spent.Critical, spent.Seconds)
		}
		figures = append(figures, []string{Count(spent.Builds), Duration(spent.Seconds), Duration(spent.Mean), spent.Change(), spent.Waiting(), critical})
	}
	lines := text.Align(">  >  >  >  >  >", figures)
	barWidth := min(max(t.width-len(lines[0])-len("  []  "), minBarWidth), maxBarWidth)
	bars := []string{"Most time"}
	for _, row := range r.Rows {
		spent := row.Time
		bars = append(bars, "  "+text.Bar(barWidth, r.Rows[0].Time.Seconds, "#-", spent.Seconds-spent.Waits.Sum(), spent.Seconds))
	}
	lines = sideBySide("<  <", bars, lines)
	t.line("", lines[0])
	for i, row := range r.Rows {
		t.prose("", row.label())
		t.line(lines[i+1])
		if waits := row.Time.LongestWaits(); len(waits) > 0 {
			const lead = "  waited "
			t.line(lead + fitted(waits, t.width-len(lead)))
		}
	}
	t.line("  # at work   - waiting")
	if r.Omitted.Rows > 0 {
		t.prose("", fmt.Sprintf("and %s more, with %s of the time; --top 0 shows all", Count(r.Omitted.Rows), Percent(r.Omitted.TimeShare, 1)))
	}
}
