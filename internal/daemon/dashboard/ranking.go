package dashboard

import (
	"fmt"
	"strconv"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
)

// rankingPage is a ranked list of owners, repositories, pipelines or steps.
type rankingPage struct {
	frame
	*report.Report
	at address
	// fullBar is the weight that fills a bar.
	fullBar float64
}

func rankingFrame(at address) frame {
	f := frame{Title: "All owners", Trail: at.trail(), Orders: at.orders(), Periods: at.periods()}
	rankings := []link{
		at.ranked("Owners", report.ByOwner), at.ranked("Repositories", report.ByRepo), at.ranked("Pipelines", report.ByPipeline), at.ranked("Steps", report.ByStep),
	}
	switch {
	case at.repo != "":
		f.Title = at.repo
	case at.owner != "":
		f.Title, f.Rankings = at.owner, rankings[1:]
	default:
		f.Rankings = rankings
	}
	return f
}

func newRankingPage(at address, r *report.Report) rankingPage {
	page := rankingPage{frame: rankingFrame(at), Report: r, at: at, fullBar: r.MaxReserved()}
	page.Subtitle = fmt.Sprintf("%s since %s", report.Counted(r.Pipelines, "pipeline"), r.Since.Format(sinceLayout))
	return page
}

const sinceLayout = "2 January 2006, 15:04 MST"

// Below is the page that a row leads to.
func (p rankingPage) Below(row *report.Row) string {
	below := address{rank: p.at.rank, since: p.at.since}
	switch {
	case row.Step != nil:
		below.repo, below.step = row.Repo, &stepName{row.Pipeline, row.Platform, row.Step.Name}
	case row.Repo != "":
		below.repo = row.Repo
	default:
		below.owner = row.Owner
	}
	return below.String()
}

// More is this page with longer lists.
func (p rankingPage) More() string {
	more := p.at
	more.top = strconv.Itoa(5 * max(len(p.Rows), len(p.AtRisk)))
	return more.String()
}

// Download is this page in another format, with all its rows.
func (p rankingPage) Download(output string) string {
	file := p.at
	file.top, file.output = "", output
	return file.String()
}

// Bar begins with the waste, so that its lengths can be compared from row to row.
func (p rankingPage) Bar(row *report.Row) (boxes []box) {
	var start float64
	add := func(class string, length float64) {
		if length > 0 {
			boxes = append(boxes, box{Class: class, X: percentage(start, p.fullBar), Width: percentage(length, p.fullBar)})
			start += length
		}
	}
	add("waste", row.Weight.Waste)
	add("used", row.Weight.Measured()-row.Weight.Waste)
	add("unknown", row.Weight.Unmeasured)
	return boxes
}

// TimeBar begins with the waits, as Bar does with the waste.
func (p rankingPage) TimeBar(row *report.Row) []box {
	full, waits := p.Rows[0].Time.Seconds, row.Time.Waits.Sum()
	return []box{
		{Class: "waste", X: "0", Width: percentage(waits, full)},
		{Class: "used", X: percentage(waits, full), Width: percentage(max(row.Time.Seconds-waits, 0), full)},
	}
}

// WaitBar is the width of one of the total's waits, of which the longest fills its bar.
func (p rankingPage) WaitBar(seconds float64) string {
	waits := p.Total.Time.Waits
	return percentage(seconds, waits[waits.Kinds()[0]])
}

// template names the one that shows the page.
func (p rankingPage) template() string {
	if p.Rank == report.MostTime {
		return "times"
	}
	return "ranking"
}
