package compiler_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// longPipeline has steps in a row, each with an image of its own and the given keys.
func longPipeline(steps int, keys string) string {
	var body strings.Builder
	body.WriteString("steps:\n")
	for i := range steps {
		fmt.Fprintf(&body, "- {name: step %d, image: example.com/tool-%d:1, %s}\n", i, i, keys)
	}
	return body.String()
}

const usualKeys = "commands: [make deps, make test], environment: {MODE: fast}, resources: {requests: {cpu: 100, memory: 64MiB}}"

func TestTheLongestPipelineFitsInEveryMode(t *testing.T) {
	in := input(t, longPipeline(pipeline.MaxSteps, usualKeys))
	in.Netrc = &drone.Netrc{Machine: "example.com", Login: "login", Password: "password"}
	for _, start := range []string{config.StartAuto, config.StartLate} {
		for _, security := range []string{"", config.Restricted} {
			in.Config.Engine.Start, in.Config.Pod.Security = start, security
			equal(t, "containers", len(compile(t, in).Pod.Spec.Containers), pipeline.MaxSteps+1)
		}
	}
}

func TestTheLargestVariableAndALongScriptCompile(t *testing.T) {
	value := strings.Repeat("x", 128<<10-len("V=")-1)
	p := compile(t, input(t, longPipeline(1, "environment: {V: "+value+"}, commands: ["+strings.Repeat("x", 200<<10)+"]")))
	equal(t, "length", len(environment(t, p, "step 0")["V"]), len(value))
}

func TestWhatKubernetesCannotHoldIsRefusedWithTheCause(t *testing.T) {
	kib := func(n int) string { return strings.Repeat("x", n<<10) }
	for words, body := range map[string]string{
		"the value of V has 131070 bytes":       longPipeline(1, "environment: {V: "+kib(128)[2:]+"}"),
		"environment: the value of SHARED":      "environment: {SHARED: " + kib(128) + "}\n" + oneStep,
		"entry 1 of command":                    longPipeline(1, "command: ["+kib(128)+"]"),
		"a Kubernetes Secret holds 1 MiB":       longPipeline(4, "commands: ["+kib(300)+"]"),
		"the pod is too large for Kubernetes":   longPipeline(20, "environment: {V: "+kib(100)+"}"),
		`the limit is 128 KiB: shorten "essay"`: "metadata: {annotations: {essay: " + kib(200) + "}}\n" + oneStep,
	} {
		refused(t, input(t, body), ".drone.yml:", words)
	}
}

func TestTooManySecretsOrSharedVariablesAreRefusedByTheLargestOnesName(t *testing.T) {
	var keys []string
	values, secrets := config.Map{}, map[string]compiler.Secret{}
	for i := range 11 {
		name := "KEY" + strconv.Itoa(i)
		keys = append(keys, name+": {from_secret: "+name+"}")
		values[name] = strings.Repeat("x", 100<<10+i)
		secrets[name] = compiler.Secret{Value: values[name]}
	}
	in := input(t, longPipeline(1, "environment: {"+strings.Join(keys, ", ")+"}"))
	in.Secrets = secrets
	refused(t, in, "secrets have 1101 KiB", "the largest is KEY10")

	in = input(t, oneStep)
	in.Config.Runner.Environ = values
	refused(t, in, "shared variables have", "the largest is KEY10")
}

func BenchmarkCompile(b *testing.B) {
	for _, steps := range []int{10, 100, 500} {
		b.Run(strconv.Itoa(steps), func(b *testing.B) {
			in := input(b, longPipeline(steps, usualKeys))
			b.ReportAllocs()
			for b.Loop() {
				compile(b, in)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*steps), "ns/step")
		})
	}
}
