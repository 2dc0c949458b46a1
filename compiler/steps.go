package compiler

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// declareSteps lists the clone step, the services and the steps, in the order
// in which the Drone server numbers them.
func (in Input) declareSteps() []*step {
	var steps []*step
	if !in.Pipeline.Clone.Disable || in.Tree != nil {
		steps = append(steps, in.cloneStep())
	}
	for i, source := range slices.Concat(in.Pipeline.Services, in.Pipeline.Steps) {
		if in.Tree != nil && source.Name == plan.CloneStep {
			continue
		}
		s := newStep(source)
		s.isDirect, s.sockets = in.isDocker() && len(source.Entrypoint) > 0, in.socketsOf(source)
		s.isService = i < len(in.Pipeline.Services)
		s.Detached = source.Detach || s.isService
		s.runs = (in.AnyBuild || len(in.unmet(source)) == 0) && in.isSelected(source.Name)
		steps = append(steps, s)
	}
	return in.withSocketServer(steps)
}

func (in Input) isSelected(name string) bool {
	return (len(in.Include) == 0 || slices.Contains(in.Include, name)) && !slices.Contains(in.Exclude, name)
}

// CheckChosen fails if Include or Exclude names a step that the pipeline does not have.
func (in Input) CheckChosen() error {
	named := slices.Concat(in.Include, in.Exclude)
	if len(named) == 0 {
		return nil
	}
	declared := in.declareSteps()
	for _, name := range named {
		if name != plan.CloneStep && !slices.ContainsFunc(declared, func(s *step) bool { return s.Name == name }) {
			return fmt.Errorf("--include or --exclude names the step %q, which pipeline %q does not have; correct the name", name, in.Pipeline.Name)
		}
	}
	return nil
}

func warnOfUnknownSteps(d *draft) {
	if err := d.CheckChosen(); err != nil {
		d.warnf("%v", err)
	}
}

func newStep(source *pipeline.Step) *step {
	return &step{source: source, variables: variablesOf(source), Step: plan.Step{
		Name:     source.Name,
		Image:    source.Image,
		When:     when(source.When.Status),
		OnFail:   onFail(source.Failure),
		Warnings: problemTexts(source.Warnings),
	}}
}

func (in Input) cloneStep() *step {
	clone := in.Pipeline.Clone
	settings := map[string]pipeline.Value{}
	if clone.Depth > 0 {
		settings["PLUGIN_DEPTH"] = pipeline.Value{Text: strconv.Itoa(clone.Depth)}
	}
	if clone.Retries > 0 {
		settings["PLUGIN_RETRIES"] = pipeline.Value{Text: strconv.Itoa(clone.Retries)}
	}
	if clone.SkipVerify && !in.trustRules().IsolatesClone() {
		settings["PLUGIN_SKIP_VERIFY"] = pipeline.Value{Text: "true"}
	}
	s := newStep(&pipeline.Step{
		Place:     in.Pipeline.Place,
		Name:      plan.CloneStep,
		Image:     in.Config.Images.Clone,
		Settings:  settings,
		Resources: clone.Resources,
		Warnings:  clone.Warnings,
	})
	s.isClone, s.Clone, s.runs, s.When = true, true, !in.NoClone || in.Tree != nil, plan.Always
	return s
}

func when(status manifest.Condition) plan.When {
	switch {
	case len(status.Include)+len(status.Exclude) == 0, !pipeline.Allows(status, drone.StatusFailing):
		return plan.OnSuccess
	case pipeline.Allows(status, drone.StatusPassing):
		return plan.Always
	default:
		return plan.OnFailure
	}
}

func onFail(failure pipeline.Failure) plan.OnFail {
	switch failure {
	case pipeline.FailureIgnore:
		return plan.FailIgnore
	case pipeline.FailureFast:
		return plan.FailFast
	default:
		return plan.FailStage
	}
}

// commands are the lines of the step's script, or its program and arguments as one line.
func (s *step) commands() []string {
	if len(s.source.Entrypoint) > 0 {
		return []string{strings.Join(slices.Concat(s.source.Entrypoint, s.source.Command), " ")}
	}
	return s.source.Commands
}

// hasCommands is true if the pipeline says what the step runs, and false if its image does.
func (s *step) hasCommands() bool { return len(s.source.Entrypoint)+len(s.source.Commands) > 0 }

// hasScript is true if a shell runs the step's commands, which on Linux is the launcher.
func (s *step) hasScript() bool { return s.hasCommands() && !s.isDirect }

// variablesOf returns a step's environment and settings, which must not be changed. A setting overrides a variable of its name.
func variablesOf(source *pipeline.Step) map[string]pipeline.Value {
	if len(source.Settings) == 0 {
		return source.Environment
	}
	variables := make(map[string]pipeline.Value, len(source.Environment)+len(source.Settings))
	maps.Copy(variables, source.Environment)
	maps.Copy(variables, source.Settings)
	return variables
}
