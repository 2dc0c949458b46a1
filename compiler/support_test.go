package compiler_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const (
	header  = "kind: pipeline\ntype: kubernetes\n"
	oneStep = "steps: [{name: test, image: alpine, commands: [ls]}]\n"
)

// input is a push to main of an untrusted repository, on a runner with no settings.
func input(t testing.TB, body string) compiler.Input {
	t.Helper()
	file, err := pipeline.Read(".drone.yml", []byte(header+body), nil)
	if err != nil {
		t.Fatal(err)
	}
	p, err := file.Lookup("default")
	if err != nil {
		t.Fatal(err)
	}
	if err := p.Lint(); err != nil {
		t.Fatal(err)
	}
	return compiler.Input{
		Config:   config.Default(),
		Pipeline: p,
		Build:    &drone.Build{Number: 7, Event: "push", Target: "main", Ref: "refs/heads/main"},
		Stage:    &drone.Stage{Name: "default", Number: 1},
		Repo:     &drone.Repo{Namespace: "octocat", Name: "Hello.World", Slug: "octocat/Hello.World", Timeout: 30},
		System:   &drone.System{Proto: "https", Host: "drone.example.com"},
		Name:     "drone-abcdefghij0123456789",
		Now:      time.Unix(1_700_000_000, 0),
	}
}

func setPolicy(t testing.TB, in compiler.Input, body string) {
	t.Helper()
	policies, err := policy.Parse("policy.yml", []byte("name: default\n"+body))
	if err != nil {
		t.Fatal(err)
	}
	in.Config.Policies = policies
}

func setControl(t testing.TB, in compiler.Input, key, text string) {
	t.Helper()
	if err := in.Config.Pod.Controls.Set(key, text); err != nil {
		t.Fatal(err)
	}
}

func compile(t testing.TB, in compiler.Input) *plan.Plan {
	t.Helper()
	p, err := compiler.Compile(in)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func refused(t *testing.T, in compiler.Input, words ...string) string {
	t.Helper()
	_, err := compiler.Compile(in)
	if err == nil {
		t.Fatalf("compiled, want an error with %q", words)
	}
	mentions(t, []string{err.Error()}, words...)
	return err.Error()
}

func mentions(t *testing.T, lines []string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(strings.Join(lines, "\n"), word) {
			t.Errorf("%q lacks %q", lines, word)
		}
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func find(t *testing.T, p *plan.Plan, name string) (plan.Step, corev1.Container) {
	t.Helper()
	i := slices.IndexFunc(p.Steps, func(s plan.Step) bool { return s.Name == name })
	if i < 0 {
		t.Fatalf("no step %q", name)
	}
	return p.Steps[i], p.Pod.Spec.Containers[i]
}

// environment is what a step's process would see, with the pod's fields left out.
func environment(t *testing.T, p *plan.Plan, name string) map[string]string {
	t.Helper()
	data := map[string]map[string][]byte{}
	for _, s := range p.Secrets {
		data[s.Object.Name] = s.Object.Data
	}
	_, c := find(t, p, name)
	env := map[string]string{}
	for key, value := range data[c.EnvFrom[0].SecretRef.Name] {
		env[key] = string(value)
	}
	for _, v := range c.Env {
		if v.ValueFrom == nil {
			env[v.Name] = strings.ReplaceAll(v.Value, "$$", "$")
		} else if ref := v.ValueFrom.SecretKeyRef; ref != nil {
			env[v.Name] = string(data[ref.Name][ref.Key])
		}
	}
	return env
}
