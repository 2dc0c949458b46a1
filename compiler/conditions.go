package compiler

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// Implied marks the facts of a build that come from a developer's checkout, and not from a flag.
// They never select a step: having main checked out must not start a deployment.
type Implied struct{ Branch, Ref bool }

// LeftOut is a step that its when keeps out of the build.
type LeftOut struct {
	Step  string
	Unmet []pipeline.Condition
}

// LeftOut lists the steps that only their conditions keep from running.
func (in Input) LeftOut() []LeftOut {
	var steps []LeftOut
	for _, s := range slices.Concat(in.Pipeline.Services, in.Pipeline.Steps) {
		if unmet := in.unmet(s); len(unmet) > 0 && in.isSelected(s.Name) {
			steps = append(steps, LeftOut{s.Name, unmet})
		}
	}
	return steps
}

// unmet lists the step's conditions that the build does not meet. A step that Include names has been asked for.
func (in Input) unmet(s *pipeline.Step) []pipeline.Condition {
	build := in.match()
	if !slices.Contains(in.Include, s.Name) {
		// An implied fact still rules a step out.
		if in.Implied.Branch && pipeline.Allows(s.When.Branch, build.Branch) {
			build.Branch = ""
		}
		if in.Implied.Ref && pipeline.Allows(s.When.Ref, build.Ref) {
			build.Ref = ""
		}
	}
	return pipeline.Unmet(s.When, build)
}

// checkTrigger refuses a build that the Drone server has started only because it cannot read the pipeline's trigger.
func checkTrigger(d *draft) error {
	if d.AnyBuild {
		return nil
	}
	if unread := d.Pipeline.UnreadTrigger; unread != nil && !pipeline.Matches(d.Pipeline.Trigger, d.match()) {
		return *unread
	}
	return nil
}
