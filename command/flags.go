package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/worktree"
)

// standInCommit keeps "image: app:${DRONE_COMMIT_SHA}" valid YAML. It begins with
// letters, so that no prefix of it is read as a number.
const standInCommit = "abcdef0123456789abcdef0123456789abcdef01"

const defaultFile = ".drone.yml"

// pipelineFlags are the arguments of the commands that read a pipeline's file.
type pipelineFlags struct {
	file, source     string
	include, exclude []string
	clone, cloneSet  bool
	// local is exec's --local, and dir its directory.
	local bool
	dir   string
	// runs is true of the command that runs the pipeline.
	runs bool
	// takesAll is true of the command that needs no one pipeline chosen.
	takesAll bool
	settings *settingFlags
	facts    *factFlags
	// checkout is set by load.
	checkout *worktree.Checkout
}

func addPipelineFlags(cmd *kingpin.CmdClause) *pipelineFlags {
	f := &pipelineFlags{runs: cmd.FullCommand() == "exec", takesAll: cmd.FullCommand() == "lint"}
	cmd.Arg("file", "The pipeline's file (default .drone.yml).").StringVar(&f.file)
	cmd.Flag("source", "The same as the argument.").Hidden().StringVar(&f.source)
	cmd.Flag("include", "Leave out all steps but this one. Repeatable.").PlaceHolder("STEP").StringsVar(&f.include)
	cmd.Flag("exclude", "Leave out this step. Repeatable.").PlaceHolder("STEP").StringsVar(&f.exclude)
	cmd.Flag("clone", "Have the clone step. That is the default, but for exec with neither --local nor --repo-http.").IsSetByUser(&f.cloneSet).BoolVar(&f.clone)
	cmd.Flag("spec", "Has no effect: compile always prints Kubernetes objects.").Hidden().Bool()
	f.facts = addFactFlags(cmd)
	f.settings = addSettingFlags(cmd)
	return f
}

// load reads the environment, the flags over it, what Git knows, and the file, for a build
// that starts at the given time. The job's stage has the name of the pipeline to use.
func (f *pipelineFlags) load(ctx context.Context, s streams, now time.Time) (*config.Config, intake.Job, error) {
	cfg, err := loadAsKubectl(f.settings.overrides...)
	if err != nil {
		return nil, intake.Job{}, err
	}
	f.checkout, err = f.openCheckout(ctx, s)
	if err != nil {
		return nil, intake.Job{}, err
	}
	facts, implied := f.facts.with(f.checkout)
	job := facts.job(now)
	job.Include, job.Exclude, job.Implied, job.NoClone = f.include, f.exclude, implied, !f.clones(cfg)
	if fetches := f.runs && !job.NoClone && !f.local; !fetches {
		job.Build.After = cmp.Or(job.Build.After, standInCommit)
	}
	job.FileName = f.fileName()
	job.File, err = readPipelineFile(job.FileName)
	if err != nil {
		return nil, intake.Job{}, err
	}
	if job.Stage.Name == "" {
		job.Stage.Name, err = defaultPipeline(cfg, job)
		if err != nil && !f.takesAll {
			return nil, intake.Job{}, err
		}
	}
	return cfg, job, nil
}

func (f *pipelineFlags) fileName() string { return cmp.Or(f.file, f.source, defaultFile) }

// clones spares exec a clone step that nobody asked for: the checkout's commit may not have been pushed.
func (f *pipelineFlags) clones(cfg *config.Config) bool {
	if f.cloneSet {
		return f.clone
	}
	return !f.runs || f.local || f.facts.repo.HTTPURL != "" || cfg.Images.Clone != config.Default().Images.Clone
}

// defaultPipeline names the file's only Kubernetes pipeline, if none is named
// default. A fault in the file is left for the reading proper to report.
func defaultPipeline(cfg *config.Config, job intake.Job) (string, error) {
	var names []string
	if file, err := intake.New(cfg).File(job); err == nil {
		names = file.Names()
	}
	switch {
	case len(names) == 0, slices.Contains(names, "default"):
		return "default", nil
	case len(names) == 1:
		return names[0], nil
	}
	return "", fmt.Errorf("%s has the pipelines %q: choose one with --stage-name", job.FileName, names)
}

// readPipelineFile reads one byte more than the parser takes, for it to refuse.
func readPipelineFile(name string) ([]byte, error) {
	if isDir(name) {
		return nil, fmt.Errorf("%s is a directory: give the path of the pipeline's file, or run the directory with exec --local", name)
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist: give the path of the pipeline's file as an argument", name)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, pipeline.MaxFileSize+1))
}

// serverRefusals lists what the Drone server would refuse in the job's file.
func serverRefusals(job intake.Job) (texts []string) {
	for _, refusal := range pipeline.ServerRefusals(job.FileName, job.File) {
		texts = append(texts, refusal.String())
	}
	return texts
}
