package command

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
)

func registerExplain(app *kingpin.Application, s streams) {
	cmd := app.Command("explain", "Show what each step of a pipeline reserves, and the rule behind each figure. Needs no cluster.")
	output := cmd.Flag("output", "text or json.").Short('o').Default("text").Enum("text", "json")
	f := addPipelineFlags(cmd)
	cmd.Action(func(*kingpin.ParseContext) error { return explain(s, f, *output) })
}

func explain(s streams, f *pipelineFlags, output string) error {
	cfg, job, err := f.loadPreview()
	if err != nil {
		return err
	}
	in, err := intake.New(cfg).Check(job)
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
	s.warn(slices.Concat(cfg.Doubts(), planWarnings(p, inTable))...)
	if p.Pod == nil {
		s.warn(noStepWouldRun)
	} else if names := leftOut(in, p); len(names) > 0 {
		s.report("note", "not in this build: "+strings.Join(names, ", ")+"; "+seeConditions)
	}
	if output == "json" {
		return writeJSON(s.out, p.Sizes)
	} else if p.Pod != nil {
		_, err = io.WriteString(s.out, p.Sizes.Explain())
	}
	return err
}

// leftOut quotes the names of the steps that have no row in the table.
func leftOut(in compiler.Input, p *plan.Plan) []string {
	var names []string
	for _, declared := range slices.Concat(in.Pipeline.Services, in.Pipeline.Steps) {
		if !slices.ContainsFunc(p.Steps, func(s plan.Step) bool { return s.Name == declared.Name }) {
			names = append(names, strconv.Quote(declared.Name))
		}
	}
	return names
}
