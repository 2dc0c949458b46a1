package compiler_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// awkwardNames are distinct, and made of few pieces, so that many are alike.
func awkwardNames(random *rand.Rand, count int) []string {
	pieces := []string{"a", "A", "step", "-2", "2", " ", "/", "_", ".", "..", "-", "é", "构建", "🚀", "$(x)", "'", "\n", strings.Repeat("long", 20)}
	var names []string
	for len(names) < count {
		var name strings.Builder
		for range 1 + random.IntN(4) {
			name.WriteString(pieces[random.IntN(len(pieces))])
		}
		if !slices.Contains(names, name.String()) {
			names = append(names, name.String())
		}
	}
	return names
}

// awkwardInput is a random graph whose steps, volumes and secrets have awkward names.
func awkwardInput(t *testing.T, seed uint64) compiler.Input {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 1))
	in, names := input(t, oneStep), awkwardNames(random, 24)
	in.Repo.Namespace, in.Repo.Name, in.Build.Event = names[0], names[1], names[2]
	in.Pipeline.Steps, in.Secrets = nil, map[string]compiler.Secret{}
	for i, name := range names {
		in.Secrets[name] = compiler.Secret{Value: "value of " + name}
		in.Pipeline.Volumes = append(in.Pipeline.Volumes, &pipeline.Volume{Name: name, Temp: &pipeline.TempVolume{}})
		s := &pipeline.Step{Name: name, Image: "alpine", Commands: []string{"ls"}, Environment: map[string]pipeline.Value{"S": {Secret: name}}}
		for range random.IntN(min(i+1, 3)) {
			s.DependsOn = append(s.DependsOn, names[random.IntN(i)])
		}
		s.Detach = random.IntN(6) == 0
		if s.Detach {
			in.Pipeline.Services = append(in.Pipeline.Services, s)
		} else {
			in.Pipeline.Steps = append(in.Pipeline.Steps, s)
		}
	}
	return in
}

func TestAnyNamesGiveValidAndDistinctObjects(t *testing.T) {
	for seed := range uint64(100) {
		p, seen := compile(t, awkwardInput(t, seed)), map[string]bool{}
		check := func(kind, name string, faults []string) {
			if len(faults) > 0 || seen[kind+name] {
				t.Fatalf("seed %d: %s %q is taken twice or invalid: %v", seed, kind, name, faults)
			}
			seen[kind+name] = true
		}
		for _, c := range p.Pod.Spec.Containers {
			check("container", c.Name, validation.IsDNS1123Label(c.Name))
		}
		for _, v := range p.Pod.Spec.Volumes {
			check("volume", v.Name, validation.IsDNS1123Label(v.Name))
		}
		for key, value := range p.Pod.Labels {
			check("label "+key, value, validation.IsValidLabelValue(value))
		}
		for _, s := range p.Secrets {
			for key := range s.Object.Data {
				check("key of "+s.Object.Name, key, validation.IsConfigMapKey(key))
			}
		}
		for _, s := range p.Steps[1:] {
			equal(t, "secret", environment(t, p, s.Name)["S"], "value of "+s.Name)
		}
	}
}

func TestEveryStepOfAnyGraphGetsItsTurn(t *testing.T) {
	for seed := range uint64(100) {
		steps, done := compile(t, awkwardInput(t, seed)).Steps, map[int]bool{}
		for range steps {
			for _, s := range steps {
				if !slices.ContainsFunc(s.After, func(number int) bool { return !done[number] }) {
					done[s.Number] = true
				}
			}
		}
		if len(done) != len(steps) {
			t.Fatalf("seed %d: only %d of %d steps can start", seed, len(done), len(steps))
		}
	}
}

func TestTheSameInputGivesTheSamePlanAndIsNotChanged(t *testing.T) {
	text := func(value any) string {
		data, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	for seed := range uint64(20) {
		in := awkwardInput(t, seed)
		in.Config.Pod.Security = config.Restricted
		setControl(t, in, "pod_security_context", "{fsGroup: 5}")
		setPolicy(t, in, "security_context: {capabilities: {drop: [NET_RAW]}}\npatch: {spec: {schedulerName: batch}}")
		before := text(in)
		equal(t, "second plan", text(compile(t, in)), text(compile(t, in)))
		equal(t, "input", text(in), before)
	}
}

func TestContainersAreNamedAfterTheirSteps(t *testing.T) {
	var names []string
	for _, s := range compile(t, input(t, `steps: [{name: Build, image: x}, {name: build, image: x}, {name: "Test / unit 🚀", image: x}, {name: 构建, image: x}, {name: Déployer, image: x}]`)).Steps {
		names = append(names, s.Container)
	}
	equal(t, "names", names, []string{"clone", "build-2", "build", "test-unit", "step", "deployer"})
}

func TestLabelsOfLongOrForeignNamesStayDistinct(t *testing.T) {
	seen := map[string]string{}
	for _, name := range []string{"构建", "测试", "café", "cafè", strings.Repeat("a", 70) + "1", strings.Repeat("a", 70) + "2"} {
		in := input(t, oneStep)
		in.Repo.Name = name
		label := compile(t, in).Pod.Labels["io.drone.repo.name"]
		if other, taken := seen[label]; taken {
			t.Errorf("%q and %q are both labelled %q", name, other, label)
		}
		seen[label] = name
	}
}
