package command

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// A pod that is only shown has a fixed name and time, so that the same input
// prints the same output. The name is as long as a real one.
const (
	previewName = "drone-00000000000000000000"
	previewTime = 1_000_000_000
)

func (f *pipelineFlags) loadPreview(ctx context.Context, s streams) (*config.Config, intake.Job, error) {
	cfg, job, err := f.load(ctx, s, time.Unix(previewTime, 0))
	if err == nil {
		// Substitution would take these from the clock.
		job.Build.Finished, job.Stage.Stopped = previewTime, previewTime
	}
	return cfg, job, err
}

func compilePreview(in compiler.Input) (*plan.Plan, error) {
	in.Name, in.Now = previewName, time.Unix(previewTime, 0)
	return compiler.Compile(in)
}

// standInSecrets lets a command compile without looking secrets up.
func standInSecrets(in compiler.Input) compiler.Input {
	in.Secrets = map[string]compiler.Secret{}
	for _, name := range in.SecretNames() {
		in.Secrets[name] = compiler.Secret{Value: `{"auths":{"registry.invalid":{}}}`}
	}
	return in
}

// planWarnings lists what a build's log would warn of, but for what is in except.
func planWarnings(p *plan.Plan, except []string) []string {
	warnings := slices.Concat(p.Warnings, p.Sizes.Warnings)
	for _, step := range p.Steps {
		warnings = append(warnings, step.Warnings...)
	}
	seen := make(map[string]bool, len(warnings))
	for _, warning := range except {
		seen[warning] = true
	}
	return slices.DeleteFunc(warnings, func(warning string) bool {
		was := seen[warning]
		seen[warning] = true
		return was
	})
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
