package report

import (
	"math"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// tally adds up the days of one pipeline or step.
type tally struct {
	runs, unmeasuredRuns           int
	reserved, used, unmeasured     quantity.OverTime
	ifApplied, ifUnwritten, ifPeak quantity.OverTime
	failures                       Failures
	times                          timeTally
}

func (t *tally) add(day history.Totals) {
	t.runs, t.unmeasuredRuns = t.runs+day.Runs, t.unmeasuredRuns+day.UnmeasuredRuns
	t.reserved, t.used, t.unmeasured = t.reserved.Plus(day.Reserved), t.used.Plus(day.Used), t.unmeasured.Plus(day.Unmeasured)
	for _, f := range day.Failures {
		if !failure.Reason(f.Reason).IsServersOrder() {
			t.failures.add(f.Reason, f.Count)
		}
	}
}

func coreHours(o quantity.OverTime) float64 { return o.CoreSeconds / time.Hour.Seconds() }

func gibHours(o quantity.OverTime) float64 {
	return o.ByteSeconds / float64(quantity.GiB) / time.Hour.Seconds()
}

func (t *tally) hours(of func(quantity.OverTime) float64) Hours {
	return hoursOf(of(t.reserved), of(t.used), of(t.unmeasured))
}

func (t *tally) figures() Figures {
	return Figures{Builds: t.runs, CPU: t.hours(coreHours), Memory: t.hours(gibHours), Failures: t.failures, Time: t.times.time()}
}

// storedPrecision is the part of a total below which two totals differ only by how they were rounded.
const storedPrecision = 1e-4

func (t *tally) addSavings(h *Hours, of func(quantity.OverTime) float64) {
	saving := func(instead quantity.OverTime) float64 {
		if saved := h.Reserved - of(instead); math.Abs(saved) > h.Reserved*storedPrecision {
			return saved
		}
		return 0
	}
	h.ApplySaves, h.UnwrittenSaves, h.PeakSaves = saving(t.ifApplied), saving(t.ifUnwritten), saving(t.ifPeak)
}

// podFigures counts what a pipeline's pods held, also for steps that were not running.
func podFigures(p *history.Pipeline, since time.Time) (f Figures, unmeasuredBuilds int) {
	var t tally
	for _, day := range p.Days {
		if !day.Date.Before(since) {
			t.add(day.Totals)
			t.times.add(day.Times)
			t.ifApplied, t.ifUnwritten, t.ifPeak = t.ifApplied.Plus(day.IfApplied), t.ifUnwritten.Plus(day.IfUnwritten), t.ifPeak.Plus(day.IfPeak)
		}
	}
	f = t.figures()
	f.Time.Critical = f.Time.Seconds
	t.addSavings(&f.CPU, coreHours)
	t.addSavings(&f.Memory, gibHours)
	return f, t.unmeasuredRuns
}

// stepRow counts only the time in which the step ran.
func stepRow(p *history.Pipeline, s *history.StepHistory, since time.Time, prices Prices) *Row {
	var t tally
	step := &Step{Name: s.Name, Image: s.Image, Clone: s.Clone, Advice: advise(p, s, since)}
	for _, day := range s.Days {
		if !day.Date.Before(since) {
			t.add(day.Totals)
			t.times.add(day.Times)
			step.Kills += day.Kills
		}
	}
	repo := repoOf(p.Key)
	row := &Row{Owner: OwnerOf(repo), Repo: repo, Pipeline: p.Pipeline, Platform: p.Platform, Step: step, Figures: t.figures()}
	if step.Verdict.isRisk() {
		row.StepsAtRisk = 1
	}
	row.finish(prices)
	return row
}
