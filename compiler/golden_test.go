package compiler_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestPipelinesBecomeTheirGoldenObjects(t *testing.T) {
	for _, name := range []string{"serial", "placed", "windows"} {
		t.Run(name, func(t *testing.T) {
			got, path := render(t, compile(t, goldenInput(t, name))), "testdata/"+name+".golden"
			if *update {
				if err := os.WriteFile(path, got, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, path+", which -update rewrites", string(got), string(want))
		})
	}
}

func goldenInput(t *testing.T, name string) compiler.Input {
	t.Helper()
	body, err := os.ReadFile("testdata/" + name + ".yml")
	if err != nil {
		t.Fatal(err)
	}
	in := input(t, string(body))
	in.Repo.Trusted = true
	// The files hold that show keeps the sizes of 0.4.0.
	in.Config.Resources.Learn = sizing.Show
	in.Netrc = &drone.Netrc{Machine: "git.example.com", Login: "login", Password: "password"}
	in.Secrets = map[string]compiler.Secret{
		"token":    {Value: "t0ken"},
		"registry": {Value: `{"auths":{"registry.example.com":{"username":"user","password":"pull-password"}}}`},
	}
	return in
}

// render leaves out the text of scripts, which package script tests.
func render(t *testing.T, p *plan.Plan) []byte {
	t.Helper()
	type secret struct {
		Name   string
		Type   corev1.SecretType
		Data   map[string]string
		Hidden []string
	}
	var secrets []secret
	for _, s := range p.Secrets {
		data := map[string]string{}
		for key, value := range s.Object.Data {
			data[key] = string(value)
			if strings.HasSuffix(s.Object.Name, "-scripts") || strings.HasSuffix(s.Object.Name, "-shims") {
				data[key] = "..."
			}
		}
		secrets = append(secrets, secret{s.Object.Name, s.Object.Type, data, s.Hidden})
	}
	text, err := yaml.Marshal(map[string]any{
		"Namespace": p.Namespace, "Pod": p.Pod, "Secrets": secrets, "Steps": p.Steps, "Masks": p.Masks, "Warnings": p.Warnings,
	})
	if err != nil {
		t.Fatal(err)
	}
	return text
}
