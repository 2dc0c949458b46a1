package command

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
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
	var unseen []string
	for _, warning := range warnings {
		if !seen[warning] {
			unseen = append(unseen, warning)
		}
		seen[warning] = true
	}
	return unseen
}

// previewCache says what would become of a plan's cache, and gives its pod the claim of a first build.
func (s streams) previewCache(cfg *config.Config, p *plan.Plan) {
	switch {
	case p.Cache == nil:
	case !cfg.Cache.IsOn():
		s.report("note", "the cache is an empty volume, as DRONE_CACHE_STORAGE_CLASS is not set")
	case p.Cache.Unsupported != "":
		s.report("note", "the cache is an empty volume, as "+p.Cache.Unsupported)
	case p.Cache.Copier != nil:
		s.report("note", "the cache is a copy of the default branch's, if this pipeline has one")
		p.Pod = p.WithClaim(plan.CacheClaimName(strings.Repeat("0", 32), 1), false)
	default:
		s.report("note", fmt.Sprintf("the cache is a claim of %s, of the storage class %s", quantity.FormatBytes(p.Cache.Size), cfg.Cache.StorageClass))
		if p.AwaitsCache() && p.Cache.IfCold.Sizes.Total != p.Sizes.Total {
			cold := p.Cache.IfCold.Sizes.Total
			s.report("note", fmt.Sprintf("these sizes are for a warm cache; with a cold one the pod reserves %s of CPU and %s of memory", quantity.FormatCPU(cold.CPU), quantity.FormatBytes(cold.Memory)))
		}
		p.Pod = p.WithClaim(plan.CacheClaimName(strings.Repeat("0", 32), 1), true)
	}
}
