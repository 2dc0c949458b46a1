package stage

import (
	"slices"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// stepLogs has the open logs of a stage's steps.
type stepLogs struct {
	stage    *current
	pods     *pods
	books    *books
	reporter Reporter
	settings *config.Config
	metrics  *metrics.Metrics

	open map[int]*steplog.Writer
	// shownSizes is the last summary in the lead's log.
	shownSizes string
}

// lead gives the log that has the messages about the whole stage.
func (l *stepLogs) lead() *steplog.Writer { return l.of(l.stage.state.Lead()) }

// of gives a step's log. A new one opens with the warnings, and the lead's with the stage's sizes.
func (l *stepLogs) of(step int) *steplog.Writer {
	if log := l.open[step]; log != nil {
		return log
	}
	log := steplog.NewWriter(l.stage.masker.Load(), sink{l.reporter, step, l.settings.Runner.Cards})
	l.open[step] = log
	planned, isLead := l.stage.plan, step == l.stage.state.Lead()
	noteAttempt(log, l.stage.state.Record.Rerun, planned.Sizes, isLead)
	warnings := planned.Steps[step-1].Warnings
	if isLead && len(planned.Sizes.Steps) > 0 {
		l.shownSizes = ""
		l.noteSizes(log)
		warnings = slices.Concat(planned.Warnings, warnings)
	}
	for _, warning := range warnings {
		log.Note("warning: " + warning)
	}
	return log
}

// noteSizes leaves out sizes that the pod's cache may yet change, and those that the log has already.
func (l *stepLogs) noteSizes(log *steplog.Writer) {
	if len(l.stage.plan.Sizes.Steps) == 0 {
		return
	}
	summary := l.stage.plan.Sizes.Summary()
	if l.stage.plan.AwaitsCache() || summary == l.shownSizes {
		return
	}
	l.shownSizes = summary
	if l.settings.Engine.ShowUsage {
		log.Note(summary)
		return
	}
	for _, warning := range l.stage.plan.Sizes.Warnings {
		log.Note("warning: " + warning)
	}
}

func (l *stepLogs) note(a schedule.Note) {
	if a.Alert {
		l.of(a.Step).Alert(a.Text)
	} else {
		l.of(a.Step).Note(a.Text)
	}
}

// output is where a step's own output goes.
func (l *stepLogs) output(step int) engine.Log {
	log := l.of(step)
	if l.stage.withheld == "" {
		return log
	}
	log.Note("this step's output is withheld. " + l.stage.withheld)
	return notesOnly{log}
}

type notesOnly struct{ engine.Log }

func (notesOnly) Write(p []byte) (int, error) { return len(p), nil }

// close ends a step's log with the kills that it may have suffered from, and with what it has needed.
func (l *stepLogs) close(a schedule.CloseLog) {
	log, result := l.of(a.Step), l.stage.state.Record.Steps[a.Step-1].Result
	defer log.Close()
	delete(l.open, a.Step)
	killed := result.Reason == string(failure.OutOfMemory)
	if result.Status == drone.StatusFailing && !l.stage.plan.Steps[a.Step-1].Detached {
		l.alertOfServices(log)
	}
	if a.Used != nil && a.Used.Kills > 0 && !killed {
		l.alertOfKill(log, l.stage.plan.Steps[a.Step-1])
	}
	var used usage.Step
	sums := l.books.ledger()
	// A stage that was taken over, and could not be compiled again, has no sizes.
	hasSizes := a.Step <= len(l.stage.plan.Sizes.Steps)
	if hasSizes {
		used = sums.Step(a.Step)
		l.books.result.Used = append(l.books.result.Used, used)
		l.metrics.StepUsed(used.Run.Reserved, used.Use)
	}
	// Where the runner has named a cause, that has the last word.
	if !l.settings.Engine.ShowUsage || result.Error != "" || used.Run.Quality.IsKilled() {
		return
	}
	if hasSizes {
		log.Note(usage.Report(used, l.stage.plan.Sizes))
	}
	l.noteTime(log, a.Step, usage.Throttling(used), sums.Timeline)
}

// noteTime tells a step of its CPU limit, and the stage's last of its longest wait, unless that is the same news.
func (l *stepLogs) noteTime(log *steplog.Writer, step int, throttling string, times timeline.Timeline) {
	log.Note(throttling)
	delay, isDelayed := times.Delay()
	isTold := throttling != "" && delay.Kind == timeline.CPU && delay.Worst.Step == step
	if isDelayed && !isTold && l.stage.state.HasLastLog(step) {
		log.Note(delay.String())
	}
}

// alertOfServices leaves out a service that the kill has ended, of which the schedule tells.
func (l *stepLogs) alertOfServices(log *steplog.Writer) {
	for i, service := range l.stage.plan.Steps {
		ended := l.stage.state.Record.Steps[i].Result.Reason == string(failure.OutOfMemory)
		if service.Detached && !ended && l.pods.live != nil && l.pods.live.Kills(service) > 0 {
			l.alertOfKill(log, service)
		}
	}
}

func (l *stepLogs) alertOfKill(log *steplog.Writer, step plan.Step) {
	if l.pods.live == nil {
		return
	}
	lost := l.pods.live.LostProcess(step)
	if lost != nil {
		log.Alert(lost.Error())
	}
}

// sink passes one step's log to the reporter.
type sink struct {
	reporter Reporter
	step     int
	cards    bool
}

func (s sink) Line(text string) { s.reporter.Line(s.step, text) }

func (s sink) Card(json []byte) {
	if s.cards {
		s.reporter.Card(s.step, json)
	}
}
