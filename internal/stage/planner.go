package stage

import (
	"context"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// planner loads and compiles a stage, and makes the result current when the schedule says so.
type planner struct {
	stage  *current
	inbox  *inbox
	lease  *lease.Lease
	pods   *pods
	logs   *stepLogs
	runner *Runner
	// server is nil for a stage that has none.
	server Server

	// found is what a takeover began with, and prepared what was loaded before Run. Either may be nil.
	found    *Found
	prepared *loaded
	// result belongs to the job that runs, until that has sent its event.
	result *loaded
}

func (p *planner) loader(found *Found) loader {
	l := loader{runner: p.runner, server: p.server, record: p.stage.state.Record, found: found, log: p.stage.log}
	if found != nil && found.Pod != nil {
		l.sealed = p.runner.Leases.Keeper.Open(l.record.Stage.ID, &found.Pod.ObjectMeta)
	}
	return l
}

func (p *planner) load(taking context.Context, a schedule.Load) {
	loader, l := p.loader(p.found), p.prepared
	p.inbox.background(func() schedule.Event {
		if l == nil {
			l = loader.load(taking, a)
			l.event.Draining = taking.Err() != nil && (loader.found != nil || loader.server.StopCause() == nil)
		}
		return p.deliver(l)
	})
}

// reload reads everything afresh, as the clone's credentials and the secrets may have run out by now.
func (p *planner) reload(ctx context.Context) {
	rerun := p.stage.state.Record.Rerun
	p.stage.log.WithFields(logrus.Fields{"attempt": rerun.Attempt(), "reason": rerun.LastLoss().Reason}).Info("running the stage again")
	if p.server != nil {
		p.server.SetEarlierSteps(rerun.EarlierSteps())
	}
	loader, job := p.loader(nil), p.stage.details
	p.inbox.background(func() schedule.Event {
		if loader.server == nil {
			return p.deliver(loader.fresh(ctx, *job))
		}
		return p.deliver(loader.load(ctx, schedule.Load{}))
	})
}

// deliver ends a load in the background, and gives its event.
func (p *planner) deliver(l *loaded) schedule.Loaded {
	l.masker = steplog.NewMasker(l.masks)
	if l.lostToken != nil {
		l.masker = l.masker.With(*l.lostToken)
	}
	if l.event.Stop != nil {
		l.event.Stop = l.event.Stop.Masked(l.masker.Hide)
	}
	if l.job != nil {
		l.event.Repo, l.event.Build = &schedule.Repo{Slug: l.job.Repo.Slug}, record.BuildOf(l.job.Repo, l.job.Build, l.job.System)
	}
	if l.job != nil && l.input != nil {
		l.event.Repo.MaxStages, l.event.Repo.Policy = l.input.MaxStages()
	}
	p.result = l
	return l.event
}

// useLoaded gives the event of the load.
func (p *planner) useLoaded() schedule.Loaded {
	l, stage := p.result, p.stage
	stage.input, stage.withheld = l.input, l.withheld
	stage.masker.Store(l.masker)
	if l.plan != nil {
		stage.plan = l.plan
	} else {
		stage.plan = &plan.Plan{Pod: stage.plan.Pod, Steps: stage.plan.Steps}
	}
	if l.job != nil {
		stage.details, stage.log = l.job, stage.log.WithFields(LogFields(*l.job))
	}
	if l.job != nil && p.server != nil {
		p.server.Describe(*l.job)
	}
	if l.seal != nil && p.pods.live.exists() {
		p.lease.Seal(*l.seal)
		p.pods.live.Save(0)
	}
	return l.event
}

// nextPlanner gives a function for the background that compiles the stage as a new pod would have it.
func (p *planner) nextPlanner() func(context.Context) (*loaded, error) {
	in := withFallbacks(*p.stage.input, p.stage.state.Record.Fallbacks)
	return func(ctx context.Context) (*loaded, error) {
		in := p.runner.withLatestHistory(ctx, in)
		next, err := p.runner.compile(ctx, in, "")
		return &loaded{input: &in, plan: next}, err
	}
}

func (p *planner) replan(ctx context.Context) {
	planNext := p.nextPlanner()
	p.inbox.job(func() (schedule.Event, error) {
		next, err := planNext(ctx)
		if err != nil {
			return nil, failure.From(err, failure.InvalidPipeline)
		}
		p.result = next
		return schedule.Planned{Outline: *p.runner.outline(*next.input, next.plan)}, nil
	})
}

// nextMemory gives a function for the background that tells what a new pod would reserve, or 0 if no history can change that.
func (p *planner) nextMemory() func(context.Context) int64 {
	if p.stage.input == nil || !p.stage.plan.Sizes.Learns() {
		return func(context.Context) int64 { return 0 }
	}
	planNext, coldCache := p.nextPlanner(), p.stage.state.Record.ColdCache
	return func(ctx context.Context) int64 {
		next, err := planNext(ctx)
		if err != nil {
			return 0
		}
		return next.plan.ForCache(coldCache).Sizes.Total.Memory
	}
}

// settleSizes picks the plan for the cache that the pod gets. It shows only the first pod's sizes, as many may follow before one starts.
func (p *planner) settleSizes(coldCache bool) {
	log := p.logs.lead()
	p.stage.plan = p.stage.plan.ForCache(coldCache)
	if p.logs.shownSizes == "" {
		p.logs.noteSizes(log)
	}
}

func (p *planner) usePlan() { p.stage.input, p.stage.plan = p.result.input, p.result.plan }
