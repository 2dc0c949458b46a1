package dashboard

import (
	"fmt"
	"math"
	"strconv"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
)

// minSlots keeps the columns of a young history narrow.
const minSlots = 12

// chart has a column for each run of a step. Its positions are percentages, so it takes any width and its text keeps its size.
type chart struct {
	ID, Title, Summary string
	// Use is "needed" for CPU, whose figure leaves out the time in which a step was kept waiting.
	Use          string
	Ticks, Dates []label
	Columns      []column
	Kills        []mark
	// Has says what the legend must explain.
	Has struct{ Over, Unknown, Limit, Kill bool }

	resource quantity.Resource
	// top is the figure at the chart's upper edge.
	top   int64
	slots float64
}

type label struct{ At, Text, Anchor string }

type column struct {
	// Name is the build's, and URL is empty if the build's page is not known.
	Name, URL, Text            string
	Left, Middle, Right, Width string
	Boxes                      []box
	Levels                     []level
}

type box struct{ Class, X, Y, Width, Height string }

type level struct{ Class, Y string }

type mark struct{ X, Y, Text string }

func percentage(part, whole float64) string {
	return strconv.FormatFloat(100*part/max(whole, math.SmallestNonzeroFloat64), 'f', 2, 64) + "%"
}

func newChart(title string, r quantity.Resource, detail *report.Detail) chart {
	runs := detail.Runs
	c := chart{ID: string(r), Title: title, Use: "used", resource: r, slots: float64(max(len(runs), minSlots))}
	if r == quantity.CPU {
		c.Use = "needed"
	}
	c.scale(runs)
	var highest int64 = -1
	for i, run := range runs {
		c.addColumn(float64(i), run, detail.BuildURL(run.Build))
		highest = max(highest, run.Reading(r).Amount)
	}
	first, last := runs[0], runs[len(runs)-1]
	c.Dates = []label{{c.x(0), dayOf(first), "start"}}
	if len(runs) > minSlots/3 {
		c.Dates = append(c.Dates, label{c.x(float64(len(runs))), dayOf(last), "end"})
	}
	c.Summary = fmt.Sprintf("%s in %s. Highest use: %s. Last reserved: %s.", title, report.Counted(len(runs), "build"), measured(r, highest), r.Format(last.Reserved.Get(r)))
	if c.Has.Kill {
		c.Summary += fmt.Sprintf(" Killed in %s.", report.Counted(len(c.Kills), "build"))
	}
	return c
}

// scale leaves out a limit that is so far above the rest that it would flatten the columns.
func (c *chart) scale(runs []history.Run) {
	r := c.resource
	var highest, limit int64
	for _, run := range runs {
		highest, limit = max(highest, run.Reading(r).Amount, run.Reading(r).TooSmall, run.Reserved.Get(r)), max(limit, run.Limit.Get(r))
	}
	if limit/2 <= highest {
		highest = max(highest, limit)
	}
	step := quantity.MiB
	if r == quantity.CPU {
		step = 25
	}
	for step < (highest+3)/4 {
		step *= 2
		if step == 200 {
			step = 250
		}
	}
	c.top = max((highest+step-1)/step, 1) * step
	for at := int64(0); at <= c.top; at += step {
		c.Ticks = append(c.Ticks, label{At: c.y(at), Text: r.About(at)})
	}
	c.Ticks[0].Text = "0"
}

func (c *chart) addColumn(slot float64, run history.Run, url string) {
	r := c.resource
	used, reserved, limit := run.Reading(r).Amount, run.Reserved.Get(r), run.Limit.Get(r)
	col := column{
		Name: buildName(run), URL: url, Levels: []level{{"reserved", c.y(reserved)}},
		Left: c.x(slot), Middle: c.x(slot + 0.5), Right: c.x(slot + 1), Width: c.x(1),
	}
	col.Text = fmt.Sprintf("%s: %s %s, reserved %s", dated(run), c.Use, measured(r, used), r.Format(reserved))
	fill := func(class string, from, to int64) bool {
		if to > from {
			col.Boxes = append(col.Boxes, box{class, c.x(slot + 0.12), c.y(to), c.x(0.76), percentage(float64(to-from), float64(c.top))})
		}
		return to > from
	}
	if used < 0 {
		c.Has.Unknown = fill("unknown", 0, reserved) || c.Has.Unknown
	} else {
		fill("used", 0, min(used, reserved))
		fill("spare", used, reserved)
		c.Has.Over = fill("over", reserved, used) || c.Has.Over
	}
	if limit > 0 && limit <= c.top {
		col.Levels, c.Has.Limit = append(col.Levels, level{"limit", c.y(limit)}), true
	}
	at := run.Reading(r).TooSmall
	if at > 0 {
		c.Kills, c.Has.Kill = append(c.Kills, mark{col.Middle, c.y(max(at, used)), dated(run) + ": killed at " + r.About(at)}), true
	}
	c.Columns = append(c.Columns, col)
}

func (c *chart) x(slot float64) string { return percentage(slot, c.slots) }

func (c *chart) y(n int64) string { return percentage(float64(c.top-n), float64(c.top)) }
