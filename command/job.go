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

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// standInCommit keeps "image: app:${DRONE_COMMIT_SHA}" valid YAML. It begins with
// letters, so that no prefix of it is read as a number.
const standInCommit = "abcdef0123456789abcdef0123456789abcdef01"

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
		job.Stage.Name, err = s.defaultPipeline(cfg, job)
		if err != nil && !f.checksAll {
			return nil, intake.Job{}, err
		}
	}
	return cfg, job, nil
}

func (f *pipelineFlags) fileName() string { return cmp.Or(f.file, f.source, defaultFile) }

// clones reports whether the job has a clone step. By default exec has none, since the checkout's commit may not have been pushed.
func (f *pipelineFlags) clones(cfg *config.Config) bool {
	if f.cloneSet {
		return f.clone
	}
	return !f.runs || f.local || f.facts.repo.HTTPURL != "" || cfg.Images.Clone != config.Default().Images.Clone
}

// defaultPipeline names the file's only pipeline, if none is named default, and notes those that it passes over for
// their type. A fault in the file, such as having no pipeline for this runner, is left for the reading proper to report.
func (s streams) defaultPipeline(cfg *config.Config, job intake.Job) (string, error) {
	file, err := intake.New(cfg).File(job)
	if err != nil || len(file.Names()) == 0 {
		return "default", nil
	}
	for _, untaken := range file.Untaken() {
		s.report("note", untaken.String())
	}
	names := file.Names()
	switch {
	case slices.Contains(names, "default"):
		return "default", nil
	case len(names) == 1:
		return names[0], nil
	}
	return "", fmt.Errorf("%s has the pipelines %q: choose one with --stage-name", job.FileName, names)
}

// readPipelineFile reads at most one byte more than the limit, so that the parser refuses a file that is too large.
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
