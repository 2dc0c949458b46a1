// Package intake gathers what the compiler needs for a stage: it admits the
// build, reads its pipeline, and looks up its secrets, variables and registry
// credentials. It may call the operator's extensions and read the Docker
// config file, and never touches the cluster or the Drone server.
package intake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/environ"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// Job is a stage to run, as the Drone server or the command line gives it.
type Job struct {
	Build   *drone.Build
	Stage   *drone.Stage
	Repo    *drone.Repo
	System  *drone.System
	Netrc   *drone.Netrc
	Secrets []*drone.Secret

	File []byte
	// FileName is for messages. It defaults to the repository's setting.
	FileName string

	Include, Exclude []string
	Implied          compiler.Implied
	NoClone          bool
	Tree             *plan.Tree
	Shell            bool
	// Attempt is above 1 in a rerun.
	Attempt int
}

// Intake reads jobs. It is safe for concurrent use.
type Intake struct {
	config     *config.Config
	extensions extensions
}

// New returns an Intake with those settings.
func New(c *config.Config) *Intake {
	return &Intake{config: c, extensions: newExtensions(c.Extensions)}
}

// Read checks a job and returns the compiler's input for it, without the
// fields that belong to one attempt.
func (i *Intake) Read(ctx context.Context, job Job) (compiler.Input, error) {
	in, file, err := i.check(job)
	if err != nil {
		return compiler.Input{}, err
	}
	return i.lookUp(ctx, in, job, file)
}

// Check is Read without secrets and extensions.
func (i *Intake) Check(job Job) (compiler.Input, error) {
	in, _, err := i.check(job)
	return in, err
}

// File substitutes the build's variables into the job's file, and splits it
// into documents.
func (i *Intake) File(job Job) (*pipeline.File, error) {
	job = job.complete()
	return pipeline.Read(job.FileName, job.File, environ.Combine(
		i.config.Runner.Environ,
		environ.System(job.System),
		environ.Repo(job.Repo),
		environ.Build(job.Build),
		environ.Stage(job.Stage),
		environ.Link(job.Repo, job.Build, job.System),
		job.Build.Params,
		map[string]string{plan.EnvAttempt: strconv.Itoa(max(job.Attempt, 1))},
	), i.types(job.Stage)...)
}

// types has the stage's own type too, since a stage may be taken over from a runner with other settings.
func (i *Intake) types(stage *drone.Stage) pipeline.Types {
	types := i.config.Runner.Types
	switch own := pipeline.Type(stage.Type); own {
	case pipeline.Kubernetes, pipeline.Docker:
		if !types.Has(own) {
			return append(slices.Clip(types), own)
		}
	}
	return types
}

func (i *Intake) check(job Job) (compiler.Input, *pipeline.File, error) {
	if err := admit(i.config.Limit, job.complete()); err != nil {
		return compiler.Input{}, nil, err
	}
	in, file, err := i.parse(job)
	if err != nil {
		return compiler.Input{}, nil, err
	}
	if err := in.Pipeline.Lint(); err != nil {
		return compiler.Input{}, nil, err
	}
	return in, file, in.CheckTrust()
}

func (i *Intake) parse(job Job) (compiler.Input, *pipeline.File, error) {
	job = job.complete()
	file, err := i.File(job)
	if err != nil {
		return compiler.Input{}, nil, err
	}
	p, err := file.Lookup(job.Stage.Name)
	if err != nil {
		return compiler.Input{}, nil, err
	}
	return i.input(job, p), file, nil
}

func (i *Intake) lookUp(ctx context.Context, in compiler.Input, job Job, file *pipeline.File) (_ compiler.Input, err error) {
	in.Variables, err = i.extensions.variables(ctx, in)
	if err != nil {
		return compiler.Input{}, err
	}
	in.Registries, err = i.extensions.registries(ctx, in)
	if err != nil {
		return compiler.Input{}, err
	}
	in.Secrets, err = i.secrets(ctx, in, job.Secrets, file)
	if err != nil {
		return compiler.Input{}, err
	}
	return in, nil
}

// complete fills in the parts that a server may leave out.
func (j Job) complete() Job {
	j.Build = cmp.Or(j.Build, &drone.Build{})
	j.Stage = cmp.Or(j.Stage, &drone.Stage{})
	j.Repo = cmp.Or(j.Repo, &drone.Repo{})
	j.System = cmp.Or(j.System, &drone.System{})
	j.FileName = cmp.Or(j.FileName, j.Repo.Config, ".drone.yml")
	return j
}

func admit(limit config.Limit, job Job) error {
	const cure = "ask its operator to allow it, or send the pipeline to another runner with the node key"
	switch {
	case limit.Trusted && !job.Repo.Trusted:
		return fmt.Errorf("this runner builds only trusted repositories (DRONE_LIMIT_TRUSTED): ask a Drone administrator to mark %q as trusted", job.Repo.Slug)
	case !admits(limit.Repos, job.Repo.Slug):
		return fmt.Errorf("this runner does not build the repository %q (DRONE_LIMIT_REPOS): %s", job.Repo.Slug, cure)
	case !admits(limit.Events, job.Build.Event):
		return fmt.Errorf("this runner does not build the event %q (DRONE_LIMIT_EVENTS): %s", job.Build.Event, cure)
	}
	return nil
}

func admits(patterns config.List, name string) bool {
	return len(patterns) == 0 || patterns.Matches(name)
}
