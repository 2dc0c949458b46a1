package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/overview"
)

type stagesFlags struct {
	overview.Query
	id                            int64
	output, namespace, kubeconfig string
}

func registerStages(app *kingpin.Application, s streams) {
	cmd := app.Command("stages", "List the stages that wait, with what for and since when, those that run, and recent ones with their cause.")
	f := &stagesFlags{}
	cmd.Arg("id", "Show only this stage, with its timeline and its sizes.").SetValue(countValue[int64]{&f.id, 1, math.MaxInt64, "the ID of a stage, as in the list's first column"})
	cmd.Flag("repo", "Only this repository.").PlaceHolder("OWNER/NAME").SetValue(nameValue{&f.Repo})
	cmd.Flag("failed", "Of the recent stages, only those that failed.").BoolVar(&f.Failed)
	cmd.Flag("top", "How many recent stages to show.").Default(strconv.Itoa(tableRows)).
		SetValue(countValue[int]{&f.Recent, 1, overview.MaxRecent, fmt.Sprint("a number from 1 to ", overview.MaxRecent)})
	cmd.Flag("output", "text or json.").Short('o').Default("text").EnumVar(&f.output, "text", "json")
	cmd.Flag("namespace", "Where builds run and the history is kept, instead of DRONE_NAMESPACE_DEFAULT and DRONE_STATE_NAMESPACE.").PlaceHolder("NAME").SetValue(nameValue{&f.namespace})
	cmd.Flag("kubeconfig", "The kubeconfig file.").PlaceHolder("FILE").StringVar(&f.kubeconfig)
	cmd.Action(func(*kingpin.ParseContext) error { return runStages(s, f) })
}

// countValue is a whole number within bounds.
type countValue[T int | int64] struct {
	to       *T
	min, max T
	wanted   string
}

func (v countValue[T]) String() string { return fmt.Sprint(*v.to) }

func (v countValue[T]) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < int64(v.min) || n > int64(v.max) {
		return fmt.Errorf("%.64q is not %s", text, v.wanted)
	}
	*v.to = T(n)
	return nil
}

func runStages(s streams, f *stagesFlags) error {
	cfg, err := loadAsKubectl(withKubeconfig(f.kubeconfig), func(c *config.Config) error {
		c.Namespace.Default, c.Namespace.State = cmp.Or(f.namespace, c.Namespace.Default), cmp.Or(f.namespace, c.Namespace.State)
		return nil
	})
	if err != nil {
		return err
	}
	client, log, err := s.client(cfg)
	if err != nil {
		return err
	}
	ctx, _, release := onSignals()
	defer release()
	listing, err := overview.Read(ctx, cfg, client, store.New(client, cfg.StateNamespace(), clock.RealClock{}, log))
	if err != nil {
		return err
	}
	if f.id != 0 {
		return s.showStage(ctx, listing, f)
	}
	return s.listStages(ctx, listing, f, cmp.Or(cfg.StateNamespace(), cfg.Namespace.Default))
}

func (s streams) listStages(ctx context.Context, source overview.Source, f *stagesFlags, namespace string) error {
	stages := overview.List(ctx, source, f.Query, time.Now())
	s.noteGaps(stages.Gaps)
	if f.output == "json" {
		return writeJSON(s.out, stages)
	}
	_, err := io.WriteString(s.out, cmp.Or(stages.Text(), fmt.Sprintf("The namespace %q has no such stage. --namespace names another.\n", namespace)))
	return err
}

func (s streams) showStage(ctx context.Context, source overview.Source, f *stagesFlags) error {
	found := overview.Find(ctx, source, f.id, time.Now())
	s.noteGaps(found.Gaps)
	switch {
	case found.Stage == nil:
		return fmt.Errorf("no stage that runs or is kept has the ID %d: \"stages\" lists those that there are", f.id)
	case f.output == "json":
		return writeJSON(s.out, found.Stage)
	}
	_, err := io.WriteString(s.out, found.Text())
	return err
}

func (s streams) noteGaps(gaps []report.Problem) {
	for _, gap := range gaps {
		s.report("note", gap.String())
	}
}
