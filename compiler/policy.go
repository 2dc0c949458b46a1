package compiler

import (
	"errors"
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/origin"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// CheckPolicies lists what would fail every build that gets a policy. It lists an inherited fault only once.
func CheckPolicies(c *config.Config) []error {
	var faults []error
	reachable, _ := policy.Reachable(c.Policies)
	for _, p := range reachable {
		fault := tryPolicy(c, p)
		if fault != nil && !slices.ContainsFunc(faults, func(old error) bool { return old.Error() == fault.Error() }) {
			faults = append(faults, fault)
		}
	}
	return faults
}

// selectPolicy is nil if no policy applies to the build.
func (in Input) selectPolicy() *policy.Policy {
	return policy.Select(in.Config.Policies, in.match(), origin.IsFork(in.Repo, in.Build))
}

// blamePolicy moves an error to the policy file, if the policy has caused it.
func blamePolicy(in Input, err error) error {
	if fault := policyFault(in, err); fault != nil {
		return failure.New(failure.InvalidPolicy, fault.Error(), "The fault is in the runner's policy file, not in the pipeline. Ask the runner's operator to correct it.")
	}
	return err
}

func policyFault(in Input, err error) error {
	p := in.selectPolicy()
	if p == nil {
		return nil
	}
	if isInPolicyFile(p, err) {
		return err
	}
	for i, layer := range slices.Backward(p.Patch) {
		unpatched := p.Unconditional()
		unpatched.Patch = p.Patch[:i]
		if _, remaining := compile(in.withOnlyPolicy(unpatched)); remaining == nil {
			return layer.Place.Problem("patch", "patch: %s", withoutPlace(err))
		}
	}
	return tryPolicy(in.Config, p)
}

// tryPolicy fails if a pipeline that asks for nothing compiles without the policy, but not with it.
func tryPolicy(c *config.Config, p *policy.Policy) error {
	in := Input{
		Config: c, Pipeline: &pipeline.Pipeline{}, Name: "drone-sample",
		Build: &drone.Build{}, Stage: &drone.Stage{}, Repo: &drone.Repo{}, System: &drone.System{},
	}
	_, err := compile(in.withOnlyPolicy(p.Unconditional()))
	if err == nil || isInPolicyFile(p, err) {
		return err
	}
	if _, without := compile(in.withOnlyPolicy(&policy.Policy{})); without != nil {
		return nil //nolint:nilerr // The runner's settings are at fault, not the policy.
	}
	if p.Base != nil {
		if inherited := tryPolicy(c, p.Base); inherited != nil && strings.HasSuffix(inherited.Error(), withoutPlace(err)) {
			return inherited
		}
	}
	return p.Place.Problem("", "no build can run under it: %s", withoutPlace(err))
}

// withOnlyPolicy returns the input with p as the only policy.
func (in Input) withOnlyPolicy(p *policy.Policy) Input {
	c := *in.Config
	c.Policies = []*policy.Policy{p}
	in.Config = &c
	return in
}

func isInPolicyFile(p *policy.Policy, err error) bool {
	problem, ok := errors.AsType[pipeline.Problem](err)
	return ok && problem.File == p.Place.File
}

func withoutPlace(err error) string {
	if problem, ok := errors.AsType[pipeline.Problem](err); ok {
		return problem.Text
	}
	return err.Error()
}
