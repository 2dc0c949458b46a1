package compiler_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

func reasonOf(in compiler.Input) failure.Reason {
	if _, err := compiler.Compile(in); err != nil {
		return failure.From(err, failure.InvalidPipeline).Reason
	}
	return failure.None
}

func TestAPolicysOwnBadValueIsBlamedOnItAndFoundAtStart(t *testing.T) {
	for body, words := range map[string]string{
		"pod_security_context: {runAsUser: 0}":                           "user 0",
		"security_context: {capabilities: {add: [SYS_ADMIN]}}":           "SYS_ADMIN",
		"patch: {spec: {hostNetwork: true}}":                             "hostNetwork=true",
		"patch: {spec: {containers: [{name: proxy, image: envoy}]}}":     `container "proxy"`,
		"patch: {spec: {containers: [{name: clone, command: [other]}]}}": `step "clone"`,
	} {
		in := input(t, oneStep)
		in.Config.Pod.Security = config.Restricted
		setPolicy(t, in, body)
		if text := refused(t, in, "policy.yml:", words, "operator"); strings.Contains(text, ".drone.yml") {
			t.Errorf("%s is blamed on the pipeline: %s", body, text)
		}
		equal(t, body, reasonOf(in), failure.InvalidPolicy)
		faults := compiler.CheckPolicies(in.Config)
		if len(faults) != 1 {
			t.Fatalf("%s: found at start: %v", body, faults)
		}
		mentions(t, []string{faults[0].Error()}, "policy.yml:", words)
	}
}

func TestAPatchThatSpoilsOnlySomePipelinesIsBlamedToo(t *testing.T) {
	in := input(t, oneStep)
	in.Config.Pod.Security = config.Restricted
	setPolicy(t, in, "patch: {spec: {containers: [{name: test, securityContext: {runAsNonRoot: false}}]}}")
	refused(t, in, `policy.yml:2: policy "default": patch: step "test"`, "runAsNonRoot")
	equal(t, "reason", reasonOf(in), failure.InvalidPolicy)
}

func TestASoundPolicyIsNotBlamedForThePipelineOrTheRunner(t *testing.T) {
	pipeline, runner := input(t, "node_name: node 1\n"+oneStep), input(t, oneStep)
	runner.Config.Pod.Security, runner.Config.Runner.Volumes = config.Restricted, config.Map{"/certs": "/certs"}
	pipeline.Repo.Trusted = true
	for _, in := range []compiler.Input{pipeline, runner} {
		setPolicy(t, in, "patch: {spec: {schedulerName: batch}}")
		equal(t, "reason", reasonOf(in), failure.InvalidPipeline)
		if err := errors.Join(compiler.CheckPolicies(in.Config)...); err != nil {
			t.Error(err)
		}
	}
}

func TestAnInheritedFaultIsBlamedOnceOnThePolicyThatWroteIt(t *testing.T) {
	const heir = "\n---\nname: team\nextends: default\nmatch: {repo: octocat/*}\npatch: {spec: {schedulerName: batch}}\n"
	for _, body := range []string{
		"pod_security_context: {runAsUser: 0}",
		"patch: {spec: {hostNetwork: true}}",
		"patch: {spec: {containers: [{name: clone, command: [other]}]}}",
	} {
		in := input(t, oneStep)
		in.Config.Pod.Security = config.Restricted
		setPolicy(t, in, body+heir)
		if text := refused(t, in, `policy "default"`); strings.Contains(text, `"team"`) {
			t.Errorf("%s is blamed on the heir: %s", body, text)
		}
		equal(t, body+": faults at start", len(compiler.CheckPolicies(in.Config)), 1)
	}
}
