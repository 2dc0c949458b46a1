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
	steps            int
	firstDay         time.Time
	// stepWaste is the weight of the steps' waste, and doubtfulWaste the part of it that rests on figures which may be too low.
	stepWaste, doubtfulWaste float64
}

func newRanking(q Query) *ranking {
	return &ranking{query: q, report: &Report{By: q.Ranking(), Since: q.start(), Prices: q.Prices}}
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
		kept.steps, kept.stepWaste = kept.steps+1, kept.stepWaste+row.Weight.Waste
		if isMeasuredInPart(p.Steps[i].Runs) {
			kept.doubtfulWaste += row.Weight.Waste
		}
		if r.report.By == ByStep {
			r.steps = r.keep(r.steps, row, byWaste)
		}
		if row.StepsAtRisk > 0 {
			kept.pods.StepsAtRisk++
			r.atRisk = r.keep(r.atRisk, row, byRisk)
		}
	}
	r.pipelines = append(r.pipelines, kept)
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
	var stepWaste float64
	for _, p := range r.pipelines {
		report.Total.add(p.pods)
		steps, stepWaste = steps+p.steps, stepWaste+p.stepWaste
	}
	report.Total.finish(r.query.Prices)
	rows, count, waste := r.steps, steps, stepWaste
	if report.By != ByStep {
		rows = r.groups()
		count, waste = len(rows), report.Total.Weight.Waste
	}
	report.Pipelines, report.Rows, report.AtRisk = len(r.pipelines), r.top(rows, byWaste), r.top(r.atRisk, byRisk)

	rest := waste
	for _, row := range report.Rows {
		row.Share, rest = share(row.Weight.Waste, waste), rest-row.Weight.Waste
	}
	for _, row := range report.AtRisk {
		row.Share = share(row.Weight.Waste, stepWaste)
	}
	report.Omitted = Omitted{Rows: count - len(report.Rows), Share: share(rest, waste)}
	report.Notes = r.notes()
	return report
}

func (r *ranking) groups() (rows []*Row) {
	named := map[string]*Row{}
	for _, p := range r.pipelines {
		row := Row{Owner: OwnerOf(repoOf(p.key))}
		if r.report.By == ByRepo {
			row.Repo = repoOf(p.key)
		}
		name := cmp.Or(row.Repo, row.Owner)
		if named[name] == nil {
			named[name] = new(row)
			rows = append(rows, named[name])
		}
		named[name].add(p.pods)
	}
	for _, row := range rows {
		row.finish(r.query.Prices)
	}
	return rows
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
