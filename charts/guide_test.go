package charts

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
)

const fourSteps = `kind: pipeline
type: kubernetes
name: default
steps:
- {name: test, image: "golang:1.25", commands: [go test]}
- {name: b, image: alpine, commands: [b]}
- {name: c, image: alpine, commands: [c]}
- {name: d, image: alpine, commands: [d]}
`

// describeBuild says what a repository's first build gets: its namespace, its way to learn, its cap, and the sizes of its Go step.
func describeBuild(t *testing.T, cfg *config.Config, repo string) string {
	t.Helper()
	in, err := intake.New(cfg).Check(intake.Job{
		File: []byte(fourSteps), Repo: &drone.Repo{Slug: repo}, Build: &drone.Build{Event: drone.EventPush}, Stage: &drone.Stage{Name: "default"},
	})
	check(t, err)
	in.Name, in.Now = "drone-sample", time.Now()
	p, err := compiler.Compile(in)
	check(t, err)
	most, _ := in.MaxStages()
	step := p.Sizes.Steps[1]
	return fmt.Sprintf("%s %s cap %d: %dm %dMi limit %dGi", p.Pod.Namespace, p.Sizes.Learn, most, step.Unscaled.CPU, step.Unscaled.Memory>>20, step.Limit.Memory>>30)
}

func TestEachStepOfTheGuideForManyTeamsDoesWhatItSays(t *testing.T) {
	const unsized = "drone-builds show cap 0: 40m 20Mi limit 0Gi"
	wanted := []map[string]string{
		{"web/app": unsized},
		{"web/app": unsized},
		{"web/app": "drone-builds show cap 10: 40m 20Mi limit 8Gi", "payments/app": "drone-builds apply cap 10: 500m 512Mi limit 8Gi"},
		{"web/app": "drone-builds apply cap 10: 500m 512Mi limit 8Gi", "ml/app": "builds-ml apply cap 10: 500m 512Mi limit 32Gi"},
	}
	steps := blocks(t, "teams.md", "yaml")
	equal(t, "blocks", len(steps), len(wanted))
	var flags []string
	for i, values := range steps {
		path := filepath.Join(t.TempDir(), "values.yaml")
		check(t, os.WriteFile(path, []byte(values), 0o600))
		flags = append(flags, "--values="+path)
		cfg := loaded(t, "rbac: {buildNamespaces: [drone-builds]}", flags...)
		equal(t, "warnings", cfg.Warnings(), nil)
		equal(t, "faults", len(compiler.CheckPolicies(cfg)), 0)
		for repo, want := range wanted[i] {
			equal(t, fmt.Sprint("block ", i, ", ", repo), describeBuild(t, cfg, repo), want)
		}
	}
}

func TestTheValuesForDockerPipelinesReachTheRunner(t *testing.T) {
	var got []string
	for _, values := range blocks(t, "docker-runner.md", "yaml") {
		runner := loaded(t, values).Runner
		got = append(got, fmt.Sprint(runner.Types, runner.DockerPlatforms(), runner.Labels))
	}
	equal(t, "settings", got, []string{"[docker] [linux/amd64] map[runner:kube]", "[kubernetes docker] [linux/amd64 linux/arm64] map[]"})
}
