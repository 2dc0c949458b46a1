package command

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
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
	// local is exec's --local.
	local bool
	// runs is true of the command that runs the pipeline.
	runs bool
	// takesAll is true of the command that needs no one pipeline chosen.
	takesAll bool
	settings *settingFlags
	facts    *factFlags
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

// load reads the environment, the flags over it, and the file. The job's stage
// has the name of the pipeline to use.
func (f *pipelineFlags) load() (*config.Config, intake.Job, error) {
	return f.loadAt(time.Now())
}

// loadAt is load for a build that starts at the given time.
func (f *pipelineFlags) loadAt(now time.Time) (*config.Config, intake.Job, error) {
	cfg, err := config.Load(f.settings.overrides...)
	if err != nil {
		return nil, intake.Job{}, err
	}
	job := f.facts.job(now)
	job.Include, job.Exclude, job.NoClone = f.include, f.exclude, !f.clones(cfg, job)
	if fetches := f.runs && !job.NoClone && !f.local; !fetches {
		job.Build.After = cmp.Or(job.Build.After, standInCommit)
	}
	job.FileName = cmp.Or(f.file, f.source, defaultFile)
	if job.File, err = readPipelineFile(job.FileName); err != nil {
		return nil, intake.Job{}, err
	}
	if job.Stage.Name == "" {
		if job.Stage.Name, err = defaultPipeline(cfg, job); err != nil && !f.takesAll {
			return nil, intake.Job{}, err
		}
	}
	return cfg, job, nil
}

// clones spares exec a clone step that has nothing to fetch, and could only fail.
func (f *pipelineFlags) clones(cfg *config.Config, job intake.Job) bool {
	if f.cloneSet {
		return f.clone
	}
	return !f.runs || f.local || job.Repo.HTTPURL != "" || cfg.Images.Clone != config.Default().Images.Clone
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
