package compiler_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

func TestStrongerSourcesOfVariablesWin(t *testing.T) {
	in := input(t, "environment: {D: pipeline, E: pipeline, DRONE_REPO: forged}\nsteps: [{name: a, image: x, environment: {E: step, DRONE_STEP_NAME: forged}}]")
	in.Config.Runner.Environ = config.Map{"A": "runner", "B": "runner"}
	in.Variables = []compiler.Variable{{Name: "B", Value: "extension"}, {Name: "C", Value: "extension"}}
	in.Build.Params = map[string]string{"C": "parameter", "D": "parameter"}
	env := environment(t, compile(t, in), "a")
	for name, want := range map[string]string{
		"A": "runner", "B": "extension", "C": "parameter", "D": "pipeline", "E": "step", "DRONE_REPO": in.Repo.Slug, "DRONE_STEP_NAME": "a",
	} {
		equal(t, name, env[name], want)
	}
}

func TestKubernetesIsKeptFromExpandingText(t *testing.T) {
	in := input(t, `services: [{name: a, image: x, environment: {V: "$(HOME) $$$$"}, command: ["$(V)"], ready: {command: "test $(id -u)"}}]`+"\n"+oneStep)
	in.Build.Message = "costs $(nothing) $$"
	p := compile(t, in)
	_, c := find(t, p, "a")
	equal(t, "value", c.Env[2].Value, "$$(HOME) $$$$")
	equal(t, "args", c.Args, []string{"$$(V)"})
	equal(t, "probe", c.StartupProbe.Exec.Command, []string{"/bin/sh", "-c", "test $$(id -u)"})
	equal(t, "a shared value, which is not expanded", environment(t, p, "a")["DRONE_COMMIT_MESSAGE"], in.Build.Message)
}

func TestSecretsReachOnlyTheStepsThatNameThem(t *testing.T) {
	in := input(t, `steps:
- {name: a, image: x, environment: {ONE: {from_secret: "a/b"}, TWO: {from_secret: "a b"}, GONE: {from_secret: gone}}}
- {name: b, image: x}
- {name: c, image: x, environment: {NEVER: {from_secret: unused}}, when: {event: tag}}`)
	equal(t, "names", in.SecretNames(), []string{"a b", "a/b", "gone"})
	in.Secrets = map[string]compiler.Secret{"a/b": {Value: "first-value"}, "a b": {Value: "second-value"}, "gone": {Missing: "is withheld"}}
	in.Variables = []compiler.Variable{{Name: "KEY", Value: "third-value", Masked: true}, {Name: "OPEN", Value: "plain"}}
	in.Registries = []*drone.Registry{{Address: "example.com", Username: "user", Password: "fourth-value"}}
	in.Config.Engine.Measure = false // which needs the scripts' Secret
	p := compile(t, in)

	a := environment(t, p, "a")
	equal(t, "step a", []string{a["ONE"], a["TWO"], a["GONE"], a["KEY"]}, []string{"first-value", "second-value", "", "third-value"})
	equal(t, "step b", environment(t, p, "b")["ONE"], "")
	equal(t, "warnings", p.Steps[1].Warnings, []string{`secret "gone" is withheld, so GONE is empty`})
	equal(t, "masks", p.Masks, []string{"first-value", "fourth-value", "second-value", "third-value"})
	// No step has a script, so none can start without the shared variables, which therefore come last.
	equal(t, "hidden shared variables", p.Secrets[len(p.Secrets)-1].Hidden, []string{"KEY"})
	if pod, err := json.Marshal(p.Pod); err != nil || strings.Contains(string(pod), "-value") {
		t.Errorf("the pod holds a secret, or cannot be written (%v): %s", err, pod)
	}
}

func TestCloneOnlyCredentialsReachNoOtherStep(t *testing.T) {
	const steps = "steps: [{name: %s, image: x, environment: {A: {from_secret: DRONE_NETRC_PASSWORD}, B: {from_secret: _DRONE_NETRC_PASSWORD}}}]"
	for name, body := range map[string]string{"first": "", "clone": "clone: {disable: true}\n"} {
		in := input(t, body+strings.Replace(steps, "%s", name, 1))
		in.Netrc = &drone.Netrc{Machine: "example.com", Login: "login", Password: "hunter2"}
		in.Secrets = map[string]compiler.Secret{"DRONE_NETRC_PASSWORD": {Value: "own"}, "_DRONE_NETRC_PASSWORD": {Value: "own"}}
		in.Config.Runner.NetrcCloneOnly = true
		p := compile(t, in)
		for variable, value := range environment(t, p, name) {
			if strings.Contains(value, "hunter2") {
				t.Errorf("step %q has the password in %s", name, variable)
			}
		}
		if body == "" {
			equal(t, "the clone step's password", environment(t, p, "clone")["DRONE_NETRC_PASSWORD"], "hunter2")
		}
	}
}

func TestAnUnusablePullSecretIsAWarningWithoutItsValue(t *testing.T) {
	in := input(t, "image_pull_secrets: [absent, garbled]\n"+oneStep)
	in.Secrets = map[string]compiler.Secret{"garbled": {Value: "hunter2"}}
	p := compile(t, in)
	equal(t, "warnings", p.Warnings, []string{
		`image_pull_secrets: secret "absent" does not exist, so images are pulled without it`,
		`image_pull_secrets: secret "garbled" is not a Docker config.json with "auths", so images are pulled without it`,
	})
	equal(t, "pull secrets", p.Pod.Spec.ImagePullSecrets, nil)
}

func TestAVariableThatCannotBeSetIsRefusedWithoutItsValue(t *testing.T) {
	in := input(t, oneStep)
	in.Build.Params = map[string]string{"a[b]": "hunter2"}
	first := refused(t, in, "the build's parameters", `"a[b]"`)

	in = input(t, "steps: [{name: a, image: x, settings: {key: {from_secret: key}}}]")
	in.Secrets = map[string]compiler.Secret{"key": {Value: "hunter2\x00"}}
	second := refused(t, in, `step "a"`, "PLUGIN_KEY", "NUL")

	if strings.Contains(first+second, "hunter2") {
		t.Errorf("an error shows the value: %s\n%s", first, second)
	}
}

func TestAPipelineCannotSetTheRunnersMetadata(t *testing.T) {
	p := compile(t, input(t, `metadata:
  labels: {io.drone: "false", io.drone.managed-by: nobody, io.dronelike: kept}
  annotations: {io.drone.lease: forever, io.drone.gate: go, DRONE_BUILD_STATUS: failure, karpenter.sh/do-not-disrupt: "false"}
`+oneStep))
	labels, annotations := p.Pod.Labels, p.Pod.Annotations
	equal(t, "labels", []string{labels["io.drone"], labels[plan.LabelManagedBy], labels["io.dronelike"]}, []string{"true", plan.ManagedBy, "kept"})
	equal(t, "annotations",
		[]string{annotations[plan.AnnotationLease], annotations[plan.AnnotationGate], annotations[plan.EnvBuildStatus], annotations["karpenter.sh/do-not-disrupt"]},
		[]string{"", "", "success", "true"})
	equal(t, "number of warnings", len(p.Warnings), 6)
}

func TestAStageOfAFailedBuildStartsWithThatStatus(t *testing.T) {
	in := input(t, oneStep)
	in.Build.Stages = []*drone.Stage{{Name: "earlier", Status: drone.StatusFailing}}
	equal(t, "status", compile(t, in).Pod.Annotations[plan.EnvBuildStatus], "failure")
}

func TestOnlyTheSecretHalfOfTheCloneCredentialsIsMasked(t *testing.T) {
	for _, netrc := range []drone.Netrc{
		{Login: "t0ken", Password: "x-oauth-basic"},
		{Login: "t0ken"},
		{Login: "oauth2", Password: "t0ken"},
		{Login: "drone", Password: "t0ken"},
	} {
		in := input(t, oneStep)
		in.Netrc = &netrc
		equal(t, netrc.Login, compile(t, in).Masks, []string{"t0ken"})
	}
}

func TestTheCloneStepGetsItsOptions(t *testing.T) {
	env := environment(t, compile(t, input(t, "clone: {depth: 5, retries: 3, skip_verify: true, trace: true}\n"+oneStep)), "clone")
	for name, want := range map[string]string{
		"PLUGIN_DEPTH": "5", "PLUGIN_RETRIES": "3", "PLUGIN_SKIP_VERIFY": "true", "GIT_SSL_NO_VERIFY": "true", "GIT_TRACE": "true",
	} {
		equal(t, name, env[name], want)
	}
}
