package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"
	"golang.org/x/term"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/console"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/worktree"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/shell"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

type execFlags struct {
	*pipelineFlags
	shell, suggest, teach, dump, pretty, prettySet bool
	// snapshot is the working tree once it is packed, and otherwise nil.
	snapshot *worktree.Snapshot
}

func registerExec(app *kingpin.Application, s streams) {
	cmd := app.Command("exec", "Run a pipeline on the cluster that kubectl would use.")
	f := &execFlags{}
	cmd.Flag("shell", "Open a shell in the first step that fails. Needs a terminal.").BoolVar(&f.shell)
	cmd.Flag("suggest", "End with what each step reserved and used, and the resources to ask for.").BoolVar(&f.suggest)
	cmd.Flag("teach", "Add this run to the history of the pipeline, as a push would. Needs --local or --repo-slug.").BoolVar(&f.teach)
	cmd.Flag("pretty", "Use colours. That is the default on a terminal, unless NO_COLOR is set.").IsSetByUser(&f.prettySet).BoolVar(&f.pretty)
	cmd.Flag("dump", "End with the stage and its steps as JSON.").BoolVar(&f.dump)
	f.pipelineFlags = addPipelineFlags(cmd)
	cmd.Flag("local", "Run on a directory's working tree in place of the clone.").BoolVar(&f.local)
	cmd.Arg("dir", "With --local, that directory (default .). It may come before the file, or alone.").StringVar(&f.dir)
	cmd.Validate(func(*kingpin.CmdClause) error { return f.checkArguments() })
	cmd.Action(func(*kingpin.ParseContext) error { return execute(s, f) })
}

func execute(s streams, f *execFlags) error {
	if f.shell && shell.TerminalOf(s.in, s.out) == nil {
		return fmt.Errorf("--shell: %w", errNoTerminal)
	}
	interrupted, hurrying, stopListening := onSignals()
	defer stopListening()
	signal.Ignore(syscall.SIGPIPE) // "exec | head" must not leave a pod

	out := &recordingConsole{Console: console.New(s.out, f.colours(s.out))}
	prepared, err := prepare(interrupted, s, f, out)
	if f.snapshot != nil {
		defer f.snapshot.Close()
	}
	if err != nil {
		return err
	}
	defer context.AfterFunc(interrupted, func() { prepared.Stop(failure.Cancellation()) })()
	result := prepared.Run(hurrying, hurrying)

	if f.suggest {
		_, err = io.WriteString(s.out, "\n"+usage.Suggest(result.Used, result.Sizes))
	}
	if f.dump && err == nil {
		err = writeJSON(s.out, out.stage)
	}
	if err == nil && result.Status != drone.StatusPassing {
		return errReported
	}
	return err
}

// prepare reports a fault of the file before one of the cluster.
func prepare(ctx context.Context, s streams, f *execFlags, out *recordingConsole) (*stage.Stage, error) {
	if f.local {
		if err := f.placeArguments(); err != nil {
			return nil, err
		}
	}
	cfg, job, err := f.load(ctx, s, time.Now())
	if err != nil {
		return nil, err
	}
	in, err := intake.New(cfg).Check(job)
	if err != nil {
		return nil, err
	}
	// A mistyped --exclude would run the step that it is to keep out.
	if err := errors.Join(in.CheckChosen(), f.checkTeachable(in)); err != nil {
		return nil, err
	}
	s.warn(cfg.LikelyMistakes()...)
	s.warn(serverRefusals(job)...)
	s.noteLeftOut(in)
	f.snapshot, err = f.packTree(ctx, s, in)
	if err != nil {
		return nil, err
	}

	runner, log, err := s.connect(ctx, cfg)
	if err == nil && f.snapshot != nil {
		job.Tree = &plan.Tree{Archive: f.snapshot.Archive, Size: f.snapshot.Size, Summary: f.snapshot.Summary}
		err = checkAttach(ctx, runner.Engine.Inspector(), in.Namespace())
	}
	if err != nil {
		return nil, err
	}
	if f.teach {
		if err := checkTeach(ctx, runner.History, in); err != nil {
			return nil, err
		}
	}
	reporter := stage.Reporter(out)
	if f.shell {
		job.Shell = true
		reporter, err = newDebugger(ctx, s, out, cfg, in.Namespace())
		if err != nil {
			return nil, fmt.Errorf("--shell: %w", err)
		}
	}
	prepared, err := runner.Prepare(ctx, job, reporter, log)
	if err != nil {
		return nil, err
	}
	prepared.Teach = f.teach
	if !prepared.HasSteps() {
		s.warn(noStepWouldRun)
	}
	return prepared, nil
}

// checkTeachable takes the repository from Git only with --local. Another run lacks the repository's files, and would teach wrong sizes.
func (f *execFlags) checkTeachable(in compiler.Input) error {
	named := f.facts.repo.Slug+f.facts.repo.Name != ""
	switch _, kept := in.HistoryKey(); {
	case !f.teach:
	case in.Repo.Slug == "", !f.local && !named:
		return errors.New("--teach: a history belongs to a repository; run its working tree with --local, or name it with --repo-slug OWNER/NAME")
	case !kept:
		return errors.New("--teach: learning is off for this pipeline; set resources.learn, or --learn, to show or apply")
	}
	return nil
}

// connect returns a runner with no Drone server, once the cluster has answered.
func (s streams) connect(ctx context.Context, cfg *config.Config) (*stage.Runner, *logrus.Entry, error) {
	client, log, err := s.client(cfg)
	if err != nil {
		return nil, nil, err
	}
	runner := stage.NewRunner(cfg, client, record.Keeper{}, clock.RealClock{}, nil, log)
	return runner, log, runner.Engine.Ping(ctx)
}

func (f *execFlags) colours(out io.Writer) bool {
	if f.prettySet {
		return f.pretty
	}
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == ""
}

// recordingConsole keeps the last report, for --dump.
type recordingConsole struct {
	*console.Console
	stage drone.Stage
}

func (c *recordingConsole) End(ctx context.Context, stage drone.Stage) error {
	c.stage = stage
	return c.Console.End(ctx, stage)
}
