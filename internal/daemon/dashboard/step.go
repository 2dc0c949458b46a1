package dashboard

import (
	"fmt"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
)

// stepPage has one step's totals, its advice and its recent runs.
type stepPage struct {
	frame
	Row    *report.Row
	Charts []chart
	// Builds has the charts' figures as text, the newest first.
	Builds []buildRow
}

type buildRow struct {
	Name, URL, Ended, Result                 string
	Killed                                   bool
	Memory, MemoryReserved, CPU, CPUReserved string
}

func newStepPage(at address, detail *report.Detail, gaps []report.Problem) stepPage {
	row := detail.Row
	page := stepPage{Row: row, frame: frame{Title: row.Step.Name, Trail: at.trail(), Periods: at.periods(), Notices: gaps}}
	page.Subtitle = fmt.Sprintf("Pipeline %s, image %s, since %s", row.PipelineAndPlatform(), row.Step.Image, detail.Since.Format(sinceLayout))
	if len(detail.Runs) > 0 {
		page.Charts = []chart{newChart("Memory", quantity.Memory, detail), newChart("CPU", quantity.CPU, detail)}
	}
	for _, run := range slices.Backward(detail.Runs) {
		page.Builds = append(page.Builds, newBuildRow(run, detail.BuildURL(run.Build)))
	}
	return page
}

func newBuildRow(run history.Run, url string) buildRow {
	row := buildRow{
		Name: buildName(run), URL: url, Ended: run.Ended.UTC().Format(time.DateTime), Result: run.Reason, Killed: run.TooSmall > 0,
		Memory: describe(quantity.Memory, run.Reading(quantity.Memory)), MemoryReserved: quantity.FormatBytes(run.Reserved.Memory),
		CPU: describe(quantity.CPU, run.Reading(quantity.CPU)), CPUReserved: quantity.FormatCPU(run.Reserved.CPU),
	}
	if run.Reason == history.Passed {
		row.Result = "passed"
	}
	if run.FromPullRequest {
		row.Name += " (pull request)"
	}
	return row
}

func describe(r quantity.Resource, reading need.Reading) string {
	if reading.Amount >= 0 && reading.IsLowerBound() {
		return "at least " + r.About(reading.Amount)
	}
	return measured(r, reading.Amount)
}

func measured(r quantity.Resource, n int64) string {
	if n < 0 {
		return "not measured"
	}
	return r.About(n)
}

func buildName(run history.Run) string {
	if run.Build == 0 {
		return "exec"
	}
	return fmt.Sprintf("#%d", run.Build)
}

func dated(run history.Run) string { return buildName(run) + ", " + dayOf(run) }

func dayOf(run history.Run) string { return run.Ended.UTC().Format("2 Jan") }
