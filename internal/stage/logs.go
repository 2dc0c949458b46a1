package stage

import (
	"slices"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// stepLogs has the open logs of a stage's steps.
type stepLogs struct {
	reporter Reporter
	cards    bool
	masker   *steplog.Masker
	// withheld says why the steps' own output is not shown, or is empty.
	withheld string
	open     map[int]*steplog.Writer
	used     []usage.Step
}

func newStepLogs(reporter Reporter, cards bool) *stepLogs {
	return &stepLogs{reporter: reporter, cards: cards, masker: steplog.NewMasker(nil), open: map[int]*steplog.Writer{}}
}

// logOf gives a step's log. A new one opens with the warnings, and the lead's with the stage's sizes.
func (s *Stage) logOf(step int) *steplog.Writer {
	if log := s.logs.open[step]; log != nil {
		return log
	}
	log := steplog.NewWriter(s.logs.masker, sink{s.reporter, step, s.logs.cards})
	s.logs.open[step] = log
	s.noteAttempt(log, step == s.state.Lead())
	warnings := s.plan.Steps[step-1].Warnings
	if step == s.state.Lead() && len(s.plan.Sizes.Steps) > 0 {
		s.noteSizes(log)
		warnings = slices.Concat(s.plan.Warnings, warnings)
	}
	for _, warning := range warnings {
		log.Note("warning: " + warning)
	}
	return log
}

func (s *Stage) noteSizes(log *steplog.Writer) {
	if s.runner.Config.Engine.ShowUsage {
		log.Note(s.plan.Sizes.Summary())
		return
	}
	for _, warning := range s.plan.Sizes.Warnings {
		log.Note("warning: " + warning)
	}
}

func (s *Stage) note(a schedule.Note) {
	if a.Alert {
		s.logOf(a.Step).Alert(a.Text)
	} else {
		s.logOf(a.Step).Note(a.Text)
	}
}

// output is where a step's own output goes.
func (l *stepLogs) output(log *steplog.Writer) engine.Log {
	if l.withheld == "" {
		return log
	}
	log.Note("this step's output is withheld. " + l.withheld)
	return notesOnly{log}
}

type notesOnly struct{ engine.Log }

func (notesOnly) Write(p []byte) (int, error) { return len(p), nil }

// closeLog ends a step's log with the kills that it may have suffered from, and with what it has needed.
func (s *Stage) closeLog(a schedule.CloseLog) {
	log, result := s.logOf(a.Step), s.state.Record.Steps[a.Step-1].Result
	defer log.Close()
	delete(s.logs.open, a.Step)
	killed := result.Reason == string(failure.OutOfMemory)
	if result.Status == drone.StatusFailing && !s.plan.Steps[a.Step-1].Detached {
		s.alertOfServices(log)
	}
	if a.Used != nil && a.Used.Kills > 0 && !killed {
		s.alertOfKill(log, s.plan.Steps[a.Step-1])
	}
	// A stage that was taken over, and could not be compiled again, has no sizes.
	if a.Step > len(s.plan.Sizes.Steps) {
		return
	}
	used := s.ledger().Step(a.Step)
	s.logs.used = append(s.logs.used, used)
	// Where the runner has named a cause, that has the last word.
	if s.runner.Config.Engine.ShowUsage && result.Error == "" && !used.Run.Quality.IsKilled() {
		log.Note(usage.Report(used, s.plan.Sizes))
	}
	s.runner.Metrics.StepUsed(used.Run.Reserved, used.Use)
}

// alertOfServices leaves out a service that the kill has ended, of which the schedule tells.
func (s *Stage) alertOfServices(log *steplog.Writer) {
	for i, service := range s.plan.Steps {
		ended := s.state.Record.Steps[i].Result.Reason == string(failure.OutOfMemory)
		if service.Detached && !ended && s.attempt != nil && s.attempt.pod.Kills(service) > 0 {
			s.alertOfKill(log, service)
		}
	}
}

func (s *Stage) alertOfKill(log *steplog.Writer, step plan.Step) {
	if s.attempt == nil {
		return
	}
	if lost := s.attempt.pod.LostProcess(step); lost != nil {
		log.Alert(lost.Error())
	}
}

// masked gives the failure in err, if err is not nil, with its secrets hidden.
func (l *stepLogs) masked(err error) *failure.Failure {
	if err == nil {
		return nil
	}
	return failure.From(err, failure.Cluster).Masked(l.masker.Hide)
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
