// Package compiler turns a pipeline, its build and the runner's settings into
// a plan: one pod, its Secrets, and the order of its steps. It is pure: it
// touches no cluster, network, file or clock, and never changes its input.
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

// Compile makes the plan for one attempt at a stage. The pipeline must have
// passed its lint. The plan has no pod if no step would run.
// An error that the build's policy has caused is a failure with the reason invalid_policy.
func Compile(in Input) (*plan.Plan, error) {
	p, err := compile(in)
	if err != nil {
		return nil, blamePolicy(in, err)
	}
	return p, nil
}

func compile(in Input) (*plan.Plan, error) {
	if err := in.CheckTrust(); err != nil {
		return nil, err
	}
	d := newDraft(in)
	if len(d.steps) == 0 {
		return &d.plan, nil
	}
	for _, pass := range []func(*draft) error{
		checkTrigger,
		orderSteps,
		checkPorts,
		nameContainers,
		describePod,
		placePod,
		checkPlacement,
		applyControls,
		limitTries,
		isolateClone,
		allowReruns,
		collectVariables,
		chooseStarts,
		choosePrivileges,
		sizeContainers,
		mountVolumes,
		shareVariables,
		setVariables,
		addPullSecret,
		confineBuilders,
		setCommands,
		orderSecrets,
		addTmate,
		prepareClone,
		receiveTree,
		secureContainers,
		mountCaches,
		markWorkspaceSafe,
		assemble,
		applyPatch,
		dropReadOnlyMounts,
		divertPlaceholders,
		watchKills,
		planClaim,
		checkRestricted,
		checkSizes,
		checkRoomForTree,
	} {
		if err := pass(d); err != nil {
			return nil, err
		}
	}
	return &d.plan, nil
}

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

	isClone, isService, runs bool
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
	d.plan.Warnings = texts(in.Pipeline.Warnings)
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

func texts(problems []pipeline.Problem) []string {
	var lines []string
	for _, p := range problems {
		lines = append(lines, p.String())
	}
	return lines
}

// assemble puts the finished steps into the pod and the plan.
func assemble(d *draft) error {
	d.pod.Spec.Containers = make([]corev1.Container, len(d.steps))
	d.plan.Steps = make([]plan.Step, len(d.steps))
	for i, s := range d.steps {
		d.pod.Spec.Containers[i], d.plan.Steps[i] = s.container, s.Step
	}
	d.plan.Pod = d.pod
	return nil
}
