package intake

import (
	"context"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// CheckPipeline is Check for a pipeline that has been read from the job's file already.
func (i *Intake) CheckPipeline(job Job, p *pipeline.Pipeline) (compiler.Input, error) {
	job = job.complete()
	if err := admit(i.config.Limit, job); err != nil {
		return compiler.Input{}, err
	}
	if err := p.Lint(); err != nil {
		return compiler.Input{}, err
	}
	in := i.input(job, p)
	return in, in.CheckTrust()
}

// WithoutFile gives what the job and the settings say of a stage whose file was not read.
func (i *Intake) WithoutFile(job Job) compiler.Input {
	job = job.complete()
	p := &pipeline.Pipeline{}
	p.Name, p.Platform.OS, p.Platform.Arch = job.Stage.Name, job.Stage.OS, job.Stage.Arch
	return i.input(job, p)
}

func (i *Intake) input(job Job, p *pipeline.Pipeline) compiler.Input {
	return compiler.Input{
		Config: i.config, Pipeline: p,
		Build: job.Build, Stage: job.Stage, Repo: job.Repo, System: job.System, Netrc: job.Netrc,
		Include: job.Include, Exclude: job.Exclude, Implied: job.Implied, NoClone: job.NoClone, Tree: job.Tree, Shell: job.Shell, Attempt: job.Attempt,
	}
}

// ReadUnchecked is Read without its checks, which a stage that is running has passed already.
func (i *Intake) ReadUnchecked(ctx context.Context, job Job) (compiler.Input, error) {
	in, file, err := i.parse(job)
	if err != nil {
		return compiler.Input{}, err
	}
	return i.lookUp(ctx, in, job, file)
}
