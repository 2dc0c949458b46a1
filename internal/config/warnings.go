package config

import (
	"fmt"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
)

// Warnings lists what an operator should hear once, when the daemon starts.
func (c Config) Warnings() []string {
	warnings := append(c.LikelyMistakes(), c.cacheWarnings()...)
	if !c.reservesStorage() {
		warnings = append(warnings, "builds reserve no ephemeral storage by default, so they are the first to be evicted when a node's disk fills: "+
			"set DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE, for example to 2GiB")
	}
	if c.Server.Acme {
		warnings = append(warnings, "DRONE_SERVER_ACME has no effect: serve the runner's pages over TLS through an Ingress")
	}
	return warnings
}

// LikelyMistakes lists the settings that may not mean what their author meant.
func (c Config) LikelyMistakes() []string {
	var mistakes []string
	for name, cpu := range map[string]CPU{
		"DRONE_RESOURCE_REQUEST_CPU":     CPU(c.Resources.RequestCPU),
		"DRONE_RESOURCE_MAX_REQUEST_CPU": c.Resources.MaxCPU,
		"DRONE_RESOURCE_LIMIT_CPU":       c.Resources.LimitCPU,
	} {
		if cpu.Doubt != "" {
			mistakes = append(mistakes, name+": "+cpu.Doubt)
		}
	}
	for name := range c.Namespace.Rules {
		if !isNamespace(name) {
			mistakes = append(mistakes, fmt.Sprintf("the namespace rule for %q protects nothing, as no namespace can have that name", name))
		}
	}
	slices.Sort(mistakes)
	if c.PolicyFile != "" && len(c.Policies) == 0 {
		mistakes = append(mistakes, fmt.Sprintf("the policy file %s holds no policy, so none applies to any build; check that it is the right file, or unset DRONE_POLICY_FILE", c.PolicyFile))
	}
	for _, p := range c.Policies {
		for _, warning := range p.Warnings {
			mistakes = append(mistakes, warning.String())
		}
	}
	return mistakes
}

func (c Config) reservesStorage() bool {
	return c.Resources.RequestStorage > 0 || c.Resources.MinStorage > 0 ||
		slices.ContainsFunc(c.Policies, func(p *policy.Policy) bool {
			return p.Name == "default" && (p.Resources.Request.Storage > 0 || p.Resources.MinRequest.Storage > 0)
		})
}
