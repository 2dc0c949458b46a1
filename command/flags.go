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

// pipelineFlags are the arguments of the commands that read a pipeline's file.
type pipelineFlags struct {
	file, source     string
	include, exclude []string
	clone, cloneSet  bool
	// runs is true of the command that runs the pipeline.
	runs     bool
	settings *settingFlags
	facts    *factFlags
}

func addPipelineFlags(cmd *kingpin.CmdClause) *pipelineFlags {
	f := &pipelineFlags{runs: cmd.FullCommand() == "exec"}
	cmd.Arg("file", "The pipeline's file (default .drone.yml).").StringVar(&f.file)
	cmd.Flag("source", "The same as the argument.").Hidden().StringVar(&f.source)
	cmd.Flag("include", "Leave out all steps but this one. Repeatable.").PlaceHolder("STEP").StringsVar(&f.include)
	cmd.Flag("exclude", "Leave out this step. Repeatable.").PlaceHolder("STEP").StringsVar(&f.exclude)
	cmd.Flag("clone", "Have the clone step. That is the default, but for exec without --repo-http.").IsSetByUser(&f.cloneSet).BoolVar(&f.clone)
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
	job.FileName = cmp.Or(f.file, f.source, ".drone.yml")
	if job.File, err = readPipelineFile(job.FileName); err != nil {
		return nil, intake.Job{}, err
	}
	if job.Stage.Name == "" {
		job.Stage.Name = defaultPipeline(cfg, job)
	}
	return cfg, job, nil
}

// clones spares exec a clone step that has nothing to fetch, and could only fail.
func (f *pipelineFlags) clones(cfg *config.Config, job intake.Job) bool {
	if f.cloneSet {
		return f.clone
	}
	return !f.runs || job.Repo.HTTPURL != "" || cfg.Images.Clone != config.Default().Images.Clone
}

// defaultPipeline names the file's only Kubernetes pipeline, if none is named
// default. A fault in the file is left for the reading proper to report.
func defaultPipeline(cfg *config.Config, job intake.Job) string {
	if file, err := intake.New(cfg).File(job); err == nil {
		if names := file.Names(); len(names) == 1 && !slices.Contains(names, "default") {
			return names[0]
		}
	}
	return "default"
}

// readPipelineFile reads one byte more than the parser takes, for it to refuse.
func readPipelineFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist: give the path of the pipeline's file as an argument", name)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, pipeline.MaxFileSize+1))
}

// warnOfServer prints what the Drone server would refuse in the job's file.
func (s streams) warnOfServer(job intake.Job) {
	for _, refusal := range pipeline.ServerRefusals(job.FileName, job.File) {
		s.warn(refusal.String())
	}
}
