// Package policy reads the operator's policy file and picks the policy for a
// build. It works on bytes alone and touches no file, network or cluster.
package policy

import (
	"slices"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/manifest"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// Policy is one document of the policy file, with all that it inherits. What it
// sets overrides the pipeline and the runner's defaults; labels and annotations merge.
type Policy struct {
	Place pipeline.Place

	Name  string
	Match manifest.Conditions
	// Fork is the condition on whether a build runs a fork's code, or nil.
	Fork *bool
	// Base is the policy that this one extends, or nil.
	Base *Policy

	Metadata  pipeline.Metadata
	Resources Resources
	// NodeSelector replaces the pipeline's unless it is nil: an empty map clears it.
	NodeSelector   map[string]string
	ServiceAccount string
	// Tolerations replace the pipeline's if there are any.
	Tolerations []corev1.Toleration
	Controls    pipeline.Controls
	Cache       Cache
	// Patch is nil if the pod is not patched.
	Patch Patch
	// StepTimeout is for steps that set none, and nil if it is not set.
	StepTimeout *time.Duration
	// MaxStages is how many stages of one repository may run at once on a replica, or 0 for any number.
	MaxStages int
	// Reruns is for pipelines that do not say, and nil if it is not set.
	Reruns *int
	// TrustForks has a fork's pull request treated as one of the repository's own.
	TrustForks bool

	// Warnings are for the operator: doubtful values.
	Warnings []pipeline.Problem

	own settings
	// never marks "match: never", and extended a policy that is another's base.
	never, extended bool
}

// Select returns the first policy that matches the build, else the fallback, which may be nil.
func Select(policies []*Policy, build manifest.Match, fromFork bool) *Policy {
	for _, p := range policies {
		if p.isTriedInOrder() && pipeline.Matches(p.Match, build) && p.matchesFork(fromFork) {
			return p
		}
	}
	if last := fallback(policies); last != nil && last.matchesFork(fromFork) {
		return last
	}
	return nil
}

// matchesFork applies the condition fork. It is the only condition that also binds the fallback,
// so that an operator can keep forks from what a policy grants.
func (p *Policy) matchesFork(fromFork bool) bool { return p.Fork == nil || *p.Fork == fromFork }

// fallback returns the policy named default, else the first unconditional base, else nil.
func fallback(policies []*Policy) *Policy {
	i := slices.IndexFunc(policies, func(p *Policy) bool { return p.Name == "default" })
	if i < 0 {
		i = slices.IndexFunc(policies, (*Policy).isUnconditionalBase)
	}
	if i < 0 {
		return nil
	}
	return policies[i]
}

// Reachable lists the policies that a build can get, and reports whether every build gets one.
func Reachable(policies []*Policy) (reachable []*Policy, coversAll bool) {
	last := fallback(policies)
	for _, p := range policies {
		if p.isTriedInOrder() {
			reachable = append(reachable, p)
		}
		if p.MatchesAll() {
			return reachable, true
		}
	}
	if last != nil && !last.isTriedInOrder() {
		reachable = append(reachable, last)
	}
	covers := func(fromFork bool) bool {
		return last != nil && last.matchesFork(fromFork) || slices.ContainsFunc(reachable, func(p *Policy) bool { return !p.hasPatterns() && p.matchesFork(fromFork) })
	}
	return reachable, covers(true) && covers(false)
}

// ReachableByForks lists the policies that a fork's pull request can get. It goes by the conditions fork and event.
func ReachableByForks(policies []*Policy) (reachable []*Policy) {
	last := fallback(policies)
	for _, p := range policies {
		if !p.isTriedInOrder() || !p.matchesFork(true) || !pipeline.Allows(p.Match.Event, drone.EventPullRequest) {
			continue
		}
		reachable = append(reachable, p)
		if !p.hasPatterns() {
			return reachable
		}
	}
	if last != nil && last.matchesFork(true) && !slices.Contains(reachable, last) {
		reachable = append(reachable, last)
	}
	return reachable
}

// Unconditional returns a copy of the policy that matches every build.
func (p *Policy) Unconditional() *Policy {
	always := *p
	always.Match, always.Fork, always.never, always.extended = manifest.Conditions{}, nil, false, false
	return &always
}
