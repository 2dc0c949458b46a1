package compiler

import (
	"fmt"

	"github.com/drone/runner-go/environ"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/graph"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// draft is a plan in the making.
type draft struct {
	Input
	rules trust.Rules
	plan  plan.Plan
	pod   *corev1.Pod
	// declared has all of the pipeline's steps, and steps those that can run.
	declared, steps []*step
	controls        pipeline.Controls
	workspace       string
	caches          cacheVolumes
	// shared has the variables that all steps get, and sharedWithClone those of them that the clone step gets. Neither has the clone credentials.
	shared, sharedWithClone map[string]string
}

// step is one container in the making.
type step struct {
	plan.Step
	source     *pipeline.Step
	variables  map[string]pipeline.Value
	image      imageref.Ref
	container  corev1.Container
	privileges trust.Privileges
	// runsDaemon means that the container starts a Docker daemon, as far as its image and its privileges tell.
	runsDaemon bool

	// isDirect means that entrypoint and command are a program and its arguments, which the runtime starts with no shell.
	isDirect bool

	// sockets has the paths at which the step gets the socket of the stage's own Docker daemon.
	sockets []string

	isClone, isService, servesSocket, runs bool
	// ancestors has the numbers of all steps that come before this one.
	ancestors graph.Set
}

func newDraft(in Input) *draft {
	d := &draft{Input: in, rules: in.trustRules(), workspace: in.workspace(), declared: in.declareSteps(), caches: newCacheVolumes(in.Pipeline)}
	d.pod = &corev1.Pod{Spec: corev1.PodSpec{
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(5)),
		// A Service named redis would set REDIS_PORT to a URL in every step.
		EnableServiceLinks: new(false),
	}}
	for _, s := range d.declared {
		if s.runs {
			d.steps = append(d.steps, s)
			s.Number = len(d.steps)
		}
	}
	d.plan.Masks = in.Masks()
	d.plan.Timeout, d.plan.BuildStatus = in.timeout(), environ.Build(in.Build)[plan.EnvBuildStatus]
	d.plan.Warnings = problemTexts(in.Pipeline.Warnings)
	warnOfUnknownSteps(d)
	return d
}

func (d *draft) warnf(format string, args ...any) {
	d.plan.Warnings = append(d.plan.Warnings, fmt.Sprintf(format, args...))
}

func (s *step) warnf(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// errorf makes an error at one of the step's keys.
func (s *step) errorf(key, format string, args ...any) error {
	if s.isClone {
		return s.source.Place.Problem("clone", "the clone step: "+format, args...)
	}
	return s.source.Place.Problem(key, format, args...)
}

func problemTexts(problems []pipeline.Problem) []string {
	var lines []string
	for _, p := range problems {
		lines = append(lines, p.String())
	}
	return lines
}

// problemAt places an error, if there is one, at the line of a pipeline's key.
func (d *draft) problemAt(key string, fault error) error {
	if fault == nil {
		return nil
	}
	return d.Pipeline.Place.Problem(key, "%s: %v", key, fault)
}

func (d *draft) step(number int) *step { return d.steps[number-1] }
