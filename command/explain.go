package command

import (
	"context"
	"io"
	"slices"

	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
)

func registerExplain(app *kingpin.Application, s streams) {
	cmd := app.Command("explain", "Show what each step of a pipeline reserves, and the rule behind each figure. Needs no cluster, but for --cluster.")
	output := cmd.Flag("output", "text or json.").Short('o').Default("text").Enum("text", "json")
	cluster := cmd.Flag("cluster", "Ask the cluster for the namespace's LimitRanges, and for the pipeline's history.").Bool()
	f := addPipelineFlags(cmd)
	cmd.Action(func(*kingpin.ParseContext) error { return explain(context.Background(), s, f, *output, *cluster) })
}

func explain(ctx context.Context, s streams, f *pipelineFlags, output string, cluster bool) error {
	cfg, job, err := f.loadPreview(ctx, s)
	if err != nil {
		return err
	}
	in, err := intake.New(cfg).Check(job)
	if err == nil && cluster {
		in, err = s.askCluster(ctx, in)
	}
	if err != nil {
		return err
	}
	p, err := compilePreview(standInSecrets(in))
	if err != nil {
		return err
	}
	inTable := slices.Clone(p.Sizes.Warnings)
	for _, step := range p.Sizes.Steps {
		inTable = append(inTable, step.Warnings...)
	}
	s.warn(slices.Concat(cfg.LikelyMistakes(), planWarnings(p, inTable))...)
	s.noteLeftOut(in)
	s.previewCache(cfg, p)
	if p.Pod == nil {
		s.warn(noStepWouldRun)
	}
	if output == "json" {
		return writeJSON(s.out, p.Sizes)
	} else if p.Pod != nil {
		_, err = io.WriteString(s.out, p.Sizes.Explain())
	}
	return err
}
