package stage

import (
	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/steplog"
)

// note gives a step a new state, and tells the reporter.
func (s *Stage) note(step plan.Step, result record.Result) {
	s.progress.set(step, result)
	s.reporter.Step(s.stepReport(step))
}

func (s *Stage) stepReport(step plan.Step) drone.Step {
	result := s.progress.result(step)
	return drone.Step{
		StageID: s.row.ID, Number: step.Number, Name: step.Name, Image: step.Image, DependsOn: step.DependsOn, Detached: step.Detached,
		Status: result.Status, ExitCode: result.ExitCode, Error: result.Error, Started: result.Started, Stopped: result.Stopped,
		ErrIgnore: result.Ignored || step.OnFail == plan.FailIgnore && !counts(result),
	}
}

// report gives the stage with its steps as they stand.
func (s *Stage) report() drone.Stage {
	stage := s.row
	for _, step := range s.progress.steps {
		stage.Steps = append(stage.Steps, new(s.stepReport(step)))
	}
	return stage
}

// logOf gives a step's log, and opens it if need be.
func (s *Stage) logOf(step plan.Step) *steplog.Writer {
	if log := s.logs[step.Number]; log != nil {
		return log
	}
	log := steplog.NewWriter(s.masker, sink{s.reporter, step.Number, s.Config.Runner.Cards})
	s.logs[step.Number] = log
	if lead, _ := s.progress.lead(); lead.Number == step.Number && len(s.plan.Sizes.Steps) > 0 {
		log.Note(s.plan.Sizes.Summary())
		warn(log, s.plan.Warnings)
	}
	warn(log, step.Warnings)
	return log
}

func warn(log *steplog.Writer, warnings []string) {
	for _, warning := range warnings {
		log.Note("warning: " + warning)
	}
}

// outputOf is where a step's own output goes.
func (s *Stage) outputOf(step plan.Step) engine.Log {
	log := s.logOf(step)
	if s.unlogged {
		log.Note("this step's output is withheld, as the runner does not know which secrets to mask in it")
		return notesOnly{log}
	}
	return log
}

type notesOnly struct{ engine.Log }

func (notesOnly) Write(p []byte) (int, error) { return len(p), nil }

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
