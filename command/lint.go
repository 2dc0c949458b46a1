package command

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

func registerLint(app *kingpin.Application, s streams) {
	cmd := app.Command("lint", "Check a file's pipelines as the daemon would, and warn of likely mistakes. Needs no cluster.")
	strict := cmd.Flag("strict", "Fail on warnings too.").Bool()
	f := addPipelineFlags(cmd)
	cmd.Action(func(*kingpin.ParseContext) error { return (&linter{streams: s}).lint(context.Background(), f, *strict) })
}

// linter counts the warnings that it prints.
type linter struct {
	streams  streams
	warnings int
}

func (l *linter) warn(messages ...string) {
	l.warnings += len(messages)
	l.streams.warn(messages...)
}

func (l *linter) lint(ctx context.Context, f *pipelineFlags, strict bool) error {
	cfg, job, err := f.loadPreview(ctx, l.streams)
	if err != nil {
		return err
	}
	reader := intake.New(cfg)
	file, err := reader.File(job)
	if err != nil {
		return err
	}
	refusals, verdict := serverRefusals(job), "is valid"
	if len(refusals) > 0 {
		verdict = "would run, but the Drone server will refuse this file"
	}
	l.warn(slices.Concat(cfg.LikelyMistakes(), refusals)...)
	names, faults := []string{job.Stage.Name}, []string{}
	if f.facts.stage.Name == "" {
		for _, fault := range file.Faults() {
			faults = append(faults, fault.String())
		}
		if len(file.Names())+len(faults) > 0 {
			names = file.Names()
		}
	}
	for _, name := range names {
		job.Stage.Name = name
		if err := l.lintPipeline(reader, job, file); err != nil {
			faults = append(faults, strings.Split(err.Error(), "\n")...)
		} else if _, err := fmt.Fprintf(l.streams.out, "%s: pipeline %q %s\n", job.FileName, name, verdict); err != nil {
			return err
		}
	}
	if strict && l.warnings > 0 {
		faults = append(faults, fmt.Sprintf("--strict allows no warnings, and found %d", l.warnings))
	}
	if len(faults) > 0 {
		l.streams.report("error", slices.Compact(faults)...)
		return errReported
	}
	return nil
}

// lintPipeline compiles every step, whatever its when, as some build may run it.
func (l *linter) lintPipeline(reader *intake.Intake, job intake.Job, file *pipeline.File) error {
	read, err := file.LookupAsStage(job.Stage.Name)
	if err != nil {
		return err
	}
	// The warnings are wanted even beside errors: a mistyped key is often their cause.
	var said []string
	for _, warning := range read.AllWarnings() {
		said = append(said, warning.String())
	}
	l.warn(said...)
	in, err := reader.CheckPipeline(job, read)
	if err != nil {
		return err
	}
	l.streams.noteLeftOut(in)
	in.AnyBuild = true
	p, err := compilePreview(standInSecrets(in))
	if err != nil {
		return err
	}
	l.warn(planWarnings(p, said)...)
	return nil
}
