package report

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
)

// ranking takes pipelines one by one and keeps little of each, so a report never holds the whole history.
type ranking struct {
	query     Query
	report    *Report
	pipelines []pipeline
	// steps and atRisk are cut to the query's Top from time to time.
	steps, atRisk []*Row
}

// pipeline is what a ranking keeps of one.
type pipeline struct {
	key              history.Key
	pods             Figures
	unmeasuredBuilds int
	// steps counts those that the ranking has a row for.
	steps    int
	firstDay time.Time
	// stepWaste is the weight of the steps' waste, and doubtfulWaste the part of it that rests on figures which may be too low.
	stepWaste, doubtfulWaste float64
	stepSeconds              float64
}

func newRanking(q Query) *ranking {
	return &ranking{query: q, report: &Report{By: q.Ranking(), Rank: cmp.Or(q.Rank, MostWaste), Since: q.start(), Prices: q.Prices}}
}

func (r *ranking) add(p *history.Pipeline) {
	r.report.stored++
	if !r.query.covers(repoOf(p.Key)) {
		return
	}
	r.report.covered++
	kept := pipeline{key: p.Key}
	kept.pods, kept.unmeasuredBuilds = podFigures(p, r.report.Since)
	if kept.pods.Builds == 0 {
		return
	}
	kept.firstDay = p.Days[0].Date
	for i := range p.Steps {
		row := stepRow(p, &p.Steps[i], r.report.Since, r.query.Prices)
		if row.Builds == 0 {
			continue
		}
		kept.stepWaste, kept.stepSeconds = kept.stepWaste+row.Weight.Waste, kept.stepSeconds+row.Time.Seconds
		if isMeasuredInPart(p.Steps[i].Runs) {
			kept.doubtfulWaste += row.Weight.Waste
		}
		if r.report.By == ByStep && r.ranks(row) {
			kept.steps, r.steps = kept.steps+1, r.keep(r.steps, row, r.order)
		}
		if row.StepsAtRisk > 0 {
			kept.pods.StepsAtRisk++
			r.atRisk = r.keep(r.atRisk, row, byRisk)
		}
	}
	r.pipelines = append(r.pipelines, kept)
}

// ranks is false of a row that has no figure to be ranked by.
func (r *ranking) ranks(row *Row) bool { return r.report.Rank != MostTime || row.Time.Builds > 0 }

func (r *ranking) order(a, b *Row) int {
	if r.report.Rank == MostTime && a.Time.Seconds != b.Time.Seconds {
		return cmp.Compare(b.Time.Seconds, a.Time.Seconds)
	}
	return byWaste(a, b)
}

func isMeasuredInPart(runs []history.Run) bool {
	for i := range runs {
		if runs[i].Quality == need.Partial && runs[i].Memory >= 0 {
			return true
		}
	}
	return false
}

func (r *ranking) keep(rows []*Row, row *Row, order func(a, b *Row) int) []*Row {
	rows = append(rows, row)
	if r.query.Top > 0 && len(rows)/2 > r.query.Top {
		return r.top(rows, order)
	}
	return rows
}

func (r *ranking) top(rows []*Row, order func(a, b *Row) int) []*Row {
	slices.SortFunc(rows, order)
	if r.query.Top > 0 && len(rows) > r.query.Top {
		return slices.Delete(rows, r.query.Top, len(rows))
	}
	return rows
}

// finish adds up in a fixed order, since that of a sum of floats shows in its result.
func (r *ranking) finish() *Report {
	slices.SortFunc(r.pipelines, func(a, b pipeline) int {
		return cmp.Or(cmp.Compare(a.key.Repo, b.key.Repo), cmp.Compare(a.key.Pipeline, b.key.Pipeline), cmp.Compare(a.key.Platform, b.key.Platform))
	})
	report := r.report
	var steps int
	var stepWaste, stepSeconds float64
	for _, p := range r.pipelines {
		report.Total.add(p.pods)
		steps, stepWaste, stepSeconds = steps+p.steps, stepWaste+p.stepWaste, stepSeconds+p.stepSeconds
	}
	report.Total.finish(r.query.Prices)
	rows, count, waste, seconds := r.steps, steps, stepWaste, stepSeconds
	if report.By != ByStep {
		rows = r.groups()
		count, waste, seconds = len(rows), report.Total.Weight.Waste, report.Total.Time.Seconds
	}
	report.Pipelines, report.Rows, report.AtRisk = len(r.pipelines), r.top(rows, r.order), r.top(r.atRisk, byRisk)

	rest, restSeconds := waste, seconds
	for _, row := range report.Rows {
		row.Share, rest = share(row.Weight.Waste, waste), rest-row.Weight.Waste
		row.TimeShare, restSeconds = share(row.Time.Seconds, seconds), restSeconds-row.Time.Seconds
	}
	for _, row := range report.AtRisk {
		row.Share, row.TimeShare = share(row.Weight.Waste, stepWaste), share(row.Time.Seconds, stepSeconds)
	}
	report.Omitted = Omitted{Rows: count - len(report.Rows), Share: share(rest, waste), TimeShare: share(restSeconds, seconds)}
	report.Notes = r.notes()
	return report
}

func (r *ranking) groups() (rows []*Row) {
	named := map[history.Key]*Row{}
	for _, p := range r.pipelines {
		row := Row{Owner: OwnerOf(repoOf(p.key))}
		if r.report.By != ByOwner {
			row.Repo = repoOf(p.key)
		}
		if r.report.By == ByPipeline {
			row.Pipeline, row.Platform = p.key.Pipeline, p.key.Platform
		}
		name := history.Key{Repo: cmp.Or(row.Repo, row.Owner), Pipeline: row.Pipeline, Platform: row.Platform}
		if named[name] == nil {
			named[name] = new(row)
			rows = append(rows, named[name])
		}
		named[name].add(p.pods)
	}
	for _, row := range rows {
		row.finish(r.query.Prices)
	}
	return slices.DeleteFunc(rows, func(row *Row) bool { return !r.ranks(row) })
}

func share(part, whole float64) float64 {
	if part <= 0 || whole <= 0 {
		return 0
	}
	return math.Round(part/whole*1e6) / 1e6
}

func byWaste(a, b *Row) int {
	if order := cmp.Or(cmp.Compare(b.Weight.Waste, a.Weight.Waste), cmp.Compare(b.Weight.Reserved, a.Weight.Reserved)); order != 0 {
		return order
	}
	order := cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Repo, b.Repo), cmp.Compare(a.Pipeline, b.Pipeline), cmp.Compare(a.Platform, b.Platform))
	if order == 0 && a.Step != nil {
		return cmp.Compare(a.Step.Name, b.Step.Name)
	}
	return order
}

func byRisk(a, b *Row) int {
	return cmp.Or(b.Step.Verdict.urgency()-a.Step.Verdict.urgency(), b.Step.Kills-a.Step.Kills, cmp.Compare(b.Memory.Unreserved, a.Memory.Unreserved), byWaste(a, b))
}
