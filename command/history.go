package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kingpin/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

type historyFlags struct {
	// An empty part of the key selects all.
	history.Key
	step, output, kubeconfig, namespace string
	all, unreadable, yes, dryRun        bool
}

func registerHistory(app *kingpin.Application, s streams) {
	group, f := app.Command("history", "See and reset what the runner has learned of pipelines."), &historyFlags{}
	show := group.Command("show", "List the pipelines that have a history, or show what has been learned of one repository.")
	f.addTo(show)
	show.Flag("output", "text or json.").Short('o').Default("text").EnumVar(&f.output, "text", "json")
	show.Action(func(*kingpin.ParseContext) error { return f.run(s, showHistory) })

	forget := group.Command("forget", "Delete the history of a repository, a pipeline or a step: its sizes and its totals.")
	f.addTo(forget)
	forget.Flag("step", "Only this step.").PlaceHolder("NAME").SetValue(nameValue{&f.step})
	forget.Flag("unreadable", "Only entries that are damaged or of a later release. Needs no repository.").BoolVar(&f.unreadable)
	forget.Flag("all", "Every repository's. Needs --yes.").BoolVar(&f.all)
	forget.Flag("yes", "Confirm --all.").BoolVar(&f.yes)
	forget.Flag("dry-run", "Only list them.").BoolVar(&f.dryRun)
	forget.Action(func(*kingpin.ParseContext) error {
		if err := f.checkForget(); err != nil {
			return err
		}
		return f.run(s, forgetHistory)
	})
}

func (f *historyFlags) addTo(cmd *kingpin.CmdClause) {
	cmd.Arg("repository", "As in octocat/hello-world.").SetValue(nameValue{&f.Repo})
	cmd.Flag("pipeline", "Only the pipeline of this name.").PlaceHolder("NAME").SetValue(nameValue{&f.Pipeline})
	cmd.Flag("platform", "Only this platform, as in linux/arm64.").PlaceHolder("OS/ARCH").SetValue(nameValue{&f.Platform})
	cmd.Flag("namespace", "Where the history is, instead of DRONE_STATE_NAMESPACE.").PlaceHolder("NAME").SetValue(nameValue{&f.namespace})
	cmd.Flag("kubeconfig", "The kubeconfig file.").PlaceHolder("FILE").StringVar(&f.kubeconfig)
}

// nameValue refuses an empty name, with which a script's unset variable would select everything.
type nameValue struct{ to *string }

func (v nameValue) String() string { return *v.to }

func (v nameValue) Set(text string) error {
	if text == "" {
		return errors.New("a name is empty: write it, or leave it out")
	}
	*v.to = text
	return nil
}

func (f *historyFlags) checkForget() error {
	switch {
	case f.all && (f.Key != history.Key{} || f.step != "" || f.unreadable):
		return errors.New("--all is for the whole history: leave it out to forget a part")
	case f.all && !f.yes && !f.dryRun:
		return errors.New("--all deletes every pipeline's sizes and totals, for good: add --yes to do that, or --dry-run to list them")
	case f.unreadable && f.step != "":
		return errors.New("--unreadable deletes whole entries: leave out --step")
	case f.Repo == "" && !f.all && !f.unreadable:
		return errors.New("name the repository to forget, as in: history forget octocat/hello-world")
	}
	return nil
}

func (f *historyFlags) run(s streams, action func(context.Context, streams, *historyFlags, *store.Store) error) error {
	cfg, err := loadAsKubectl(withKubeconfig(f.kubeconfig))
	if err != nil {
		return err
	}
	f.namespace = cmp.Or(f.namespace, cfg.StateNamespace())
	client, log, err := s.client(cfg)
	if err != nil {
		return err
	}
	ctx, _, release := onSignals()
	defer release()
	return action(ctx, s, f, store.New(client, f.namespace, clock.RealClock{}, log))
}

func (f *historyFlags) selects(key history.Key) bool {
	want := f.Stored()
	return key == history.Key{Repo: cmp.Or(want.Repo, key.Repo), Pipeline: cmp.Or(want.Pipeline, key.Pipeline), Platform: cmp.Or(want.Platform, key.Platform)}
}

// find calls visit with each selected history, and gives the selected entries that cannot be read.
func (f *historyFlags) find(ctx context.Context, histories *store.Store, visit func(*history.Pipeline)) ([]store.Unreadable, error) {
	unreadable, err := histories.Each(ctx, func(p *history.Pipeline) {
		if f.selects(p.Key) {
			visit(p)
		}
	})
	return slices.DeleteFunc(unreadable, func(u store.Unreadable) bool { return !f.selects(u.Key) }), err
}

func (f *historyFlags) errNoMatch() error {
	return fmt.Errorf("no history in the namespace %q matches that: \"history show\" lists what there is", f.namespace)
}

func showHistory(ctx context.Context, s streams, f *historyFlags, histories *store.Store) error {
	summaries := []history.Summary{}
	unreadable, err := f.find(ctx, histories, func(p *history.Pipeline) { summaries = append(summaries, p.Summary()) })
	if err != nil {
		return err
	}
	for _, u := range unreadable {
		s.warn(fmt.Sprintf("%s cannot be used: %s", describeEntry(u), strings.ReplaceAll(u.Err.Error(), "\n", "; ")))
	}
	slices.SortFunc(summaries, func(a, b history.Summary) int { return a.Compare(b.Key) })
	var text string
	switch {
	case len(summaries) == 0 && f.Key != history.Key{}:
		return f.errNoMatch()
	case f.output == "json":
		return writeJSON(s.out, struct {
			Pipelines []history.Summary `json:"pipelines"`
		}{summaries})
	case len(summaries) == 0:
		text = fmt.Sprintf("There is no history in the namespace %q. Each stage that ends adds to it, unless DRONE_RESOURCE_LEARN is off.\n", f.namespace)
	case f.Repo == "":
		text = history.List(summaries)
	default:
		text = history.Explain(summaries)
	}
	_, err = io.WriteString(s.out, text)
	return err
}

func describeEntry(u store.Unreadable) string {
	if u.Key == (history.Key{}) {
		return "the ConfigMap " + u.Name
	}
	return fmt.Sprintf("the ConfigMap %s (%s)", u.Name, u.Key.Describe())
}

// removal is one thing that forget does.
type removal struct {
	what string
	do   func() error
}

func forgetHistory(ctx context.Context, s streams, f *historyFlags, histories *store.Store) error {
	removals, err := f.removals(ctx, histories)
	if err != nil {
		return err
	}
	if len(removals) == 0 && f.Repo != "" {
		return f.errNoMatch()
	} else if len(removals) == 0 {
		_, err = fmt.Fprintln(s.out, "nothing to forget")
	}
	for _, r := range removals {
		verb := "would forget"
		if !f.dryRun {
			verb, err = "forgot", r.do()
			if err != nil {
				return err
			}
		}
		_, err = fmt.Fprintln(s.out, verb, r.what)
		if err != nil {
			return err
		}
	}
	return err
}

func (f *historyFlags) removals(ctx context.Context, histories *store.Store) (removals []removal, err error) {
	unreadable, err := f.find(ctx, histories, func(p *history.Pipeline) {
		switch key := p.Key; {
		case f.unreadable:
		case f.step == "":
			removals = append(removals, removal{key.Describe(), func() error { return histories.Forget(ctx, store.Name(key)) }})
		case p.ForgetStep(f.step):
			what := fmt.Sprintf("the step %s of %s", text.Quote(f.step), key.Describe())
			removals = append(removals, removal{what, func() error { return histories.ForgetStep(ctx, key, f.step) }})
		}
	})
	for _, u := range unreadable {
		if f.step == "" {
			removals = append(removals, removal{describeEntry(u), func() error { return histories.Forget(ctx, u.Name) }})
		}
	}
	slices.SortFunc(removals, func(a, b removal) int { return cmp.Compare(a.what, b.what) })
	return removals, err
}

// askCluster adds what a build would find there, and says why that has no history.
func (s streams) askCluster(ctx context.Context, in compiler.Input) (compiler.Input, error) {
	runner, _, err := s.connect(ctx, in.Config)
	if err != nil {
		return in, err
	}
	switch key, kept := in.HistoryKey(); {
	case in.Repo.Slug == "":
		s.report("note", "no history is read; name the repository with --repo-slug OWNER/NAME")
	case kept:
		found, err := runner.History.Read(ctx, key)
		if err == nil {
			err = runner.History.Load(ctx) // a daemon guesses from other pipelines too
		}
		if err != nil {
			s.report("note", err.Error())
		} else if found == nil {
			s.report("note", fmt.Sprintf("the pipeline %q of %s has no history in the namespace %s", key.Pipeline, key.Repo, in.Config.StateNamespace()))
		}
	}
	return runner.WithLimitRanges(ctx, runner.WithHistory(ctx, in)), nil
}

// checkTeach refuses a run whose figures the store would drop without a word.
func checkTeach(ctx context.Context, histories *store.Store, in compiler.Input) error {
	key, _ := in.HistoryKey()
	if _, err := histories.Read(ctx, key); errors.Is(err, store.ErrNoNamespace) || apierrors.IsForbidden(err) {
		return fmt.Errorf("--teach: %w", err)
	}
	return nil
}
