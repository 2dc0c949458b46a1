package report

import (
	"fmt"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
)

// HowToWrite goes with advice. The history does not tell whose a limit is.
const HowToWrite = "Advice has only the figures to change, so keep a step's others. A limit that the runner or a policy sets has to be raised there."

// notes say what the figures leave out.
func (r *ranking) notes() []string {
	report, notes := r.report, []string{}
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	unmeasured, firstDay := 0, r.query.Now
	var stepWaste, doubtfulWaste float64
	for _, p := range r.pipelines {
		stepWaste, doubtfulWaste = stepWaste+p.stepWaste, doubtfulWaste+p.doubtfulWaste
		unmeasured += p.unmeasuredBuilds
		if p.firstDay.Before(firstDay) {
			firstDay = p.firstDay
		}
	}
	if r.query.Since > history.KeptDays*day {
		note("Totals are kept for only %d days, so the period is shorter than was asked for.", history.KeptDays)
	}
	if len(r.pipelines) > 0 && firstDay.After(report.Since) {
		note("The history of these pipelines has no build before %s.", firstDay.Format(time.DateOnly))
	}
	if report.unreadable > 0 {
		note("The history of %s cannot be read, and is left out. The history command says why.", Counted(report.unreadable, "pipeline"))
	}
	if report.Rank == MostTime {
		return append(notes, report.timeNotes()...)
	}
	if unmeasured > 0 {
		total := report.Total
		note("In %s, a step was not measured. That leaves %s of the core-hours and %s of the GiB-hours as neither used nor wasted. "+
			"A plugin that ends within about 2 s can be missed, and an image with no shell needs metrics-server.",
			Counted(unmeasured, "build"), Percent(total.CPU.Unmeasured, total.CPU.Reserved), Percent(total.Memory.Unmeasured, total.Memory.Reserved))
	}
	if doubtfulWaste > stepWaste/100 {
		note("Of the steps' waste, %s is that of steps whose use was seen only in part, such as privileged ones. They may waste less.", Percent(doubtfulWaste, stepWaste))
	}
	if total := report.Total; total.Weight.Unreserved > total.Weight.Used/100 {
		note("Pipelines that reserve too little used a further %s core-hours and %s GiB-hours that nobody had reserved.", Number(total.CPU.Unreserved), Number(total.Memory.Unreserved))
	}
	if report.By == ByStep && len(report.Rows) > 0 {
		note("A step's row counts only the time in which it ran. The totals are those of the pods, which also reserve for steps that wait.")
	}
	if len(report.AtRisk) > 0 || report.By == ByStep && len(report.Rows) > 0 {
		note("%s", HowToWrite)
	}
	if report.Total.Cost == nil && len(report.Rows) > 1 {
		note("With no prices set, a core weighs as much as %v GiB in the ranking.", usualNode.CPU/usualNode.Memory)
	}
	switch prices := r.query.Prices; {
	case prices.CPU > 0 && prices.Memory == 0:
		note("Memory has no price, so it counts in neither the cost nor the ranking.")
	case prices.Memory > 0 && prices.CPU == 0:
		note("CPU has no price, so it counts in neither the cost nor the ranking.")
	}
	return notes
}

func (r *Report) timeNotes() (notes []string) {
	if len(r.Rows) == 0 {
		return nil
	}
	if untimed := r.Total.Builds - r.Total.Time.Builds; untimed > 0 {
		notes = append(notes, fmt.Sprintf("The time of %s is left out, as a release before 0.6.0 recorded none.", Counted(untimed, "build")))
	}
	if r.By == ByStep {
		notes = append(notes, "A step's time begins when the steps before it have ended, and a service's ends when it is ready. Only time on the critical path makes a build longer.")
	}
	return append(notes, "The trend compares the builds that passed on the later half of a pipeline's days with those on the earlier half.")
}
