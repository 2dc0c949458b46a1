package stage

import (
	"cmp"
	"context"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// pods makes, watches and removes a stage's pods, one after the other.
type pods struct {
	stage    *current
	inbox    *inbox
	lease    *lease.Lease
	claims   *claims
	engine   *engine.Engine
	keeper   record.Keeper
	settings *config.Config
	// watches reports whether runners with these settings would find a pod in a namespace.
	watches func(namespace string) bool

	live *livePod
	// start is the wait for the live pod's start, from its first WatchPod on.
	start *engine.StartWatch
}

// follow makes a plan's pod the live one. It keeps the lease told of that pod, and tells the loop of its fault.
func (p *pods) follow(planned *plan.Plan, number int) *livePod {
	p.stage.log = p.stage.log.WithField("pod", planned.Pod.Name)
	live := &livePod{
		Pod: p.engine.NewPod(planned, p.lease, p.stage.log), number: number, namespace: planned.Pod.Namespace, steps: planned.Steps, watched: make(chan struct{}),
	}
	p.live = live
	p.inbox.background(func() schedule.Event {
		defer close(live.watched)
		for told := false; ; {
			pod, gone, changed := live.Current()
			if pod != nil {
				p.lease.ObservePod(pod, gone)
			}
			if fault := live.Fault(); fault != nil && !told {
				told = true
				go p.inbox.send(schedule.PodFailed{Pod: number, Fault: p.stage.masked(fault)})
			}
			select {
			case <-changed:
			case <-live.Left():
				return nil
			}
		}
	})
	if p.stage.state.Record.Rerun.IsPossible() {
		atRisk := func(why *failure.Failure) { p.inbox.send(schedule.PodAtRisk{Pod: number, Why: p.stage.masked(why)}) }
		live.OnSpotNotice(atRisk)
		live.OnOverrun(atRisk)
	}
	return live
}

func (p *pods) facts() schedule.PodFacts {
	if p.live == nil {
		return schedule.PodFacts{}
	}
	pod, gone, _ := p.live.Current()
	if pod == nil {
		return schedule.PodFacts{}
	}
	return schedule.PodFacts{
		HasNode: pod.Spec.NodeName != "", IsStarted: p.live.Started(), HasRunStep: p.live.HasRunStep(),
		HasFault: p.live.Fault() != nil, IsDeleted: gone || pod.DeletionTimestamp != nil, IsResizable: p.live.IsResizable(),
		KilledByNode: p.live.KilledByNode(),
	}
}

func (p *pods) isInWatchedNamespace() bool { return p.live != nil && p.watches(p.live.namespace) }

func (p *pods) try(ctx context.Context) {
	planned, explain := p.stage.plan, p.stage.explainer()
	p.inbox.background(func() schedule.Event {
		ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
		defer cancel()
		_, err := p.engine.Inspector().Try(ctx, planned)
		if err != nil {
			return schedule.PodTried{Refusal: explain(failure.Refusal(err, "the pod", planned.Pod.Namespace, len(planned.Secrets)))}
		}
		return schedule.PodTried{}
	})
}

func (p *pods) create(ctx context.Context, a schedule.CreatePod, log engine.Log) {
	bare := *p.stage.plan
	bare.Secrets = nil // they come once the record has the pod
	if a.Claim != "" {
		bare.Pod = bare.WithClaim(a.Claim, a.ColdCache)
	}
	if bare.Namespace != nil {
		p.lease.MarkNamespace(bare.Namespace, p.settings.Engine.StartTimeout.Value())
	}
	live, in, file := p.follow(&bare, a.Pod), *p.stage.input, p.stage.details.File
	if p.stage.state.Record.Queue == "" {
		p.stage.log.Info("making the stage's pod")
	}
	p.inbox.job(func() (schedule.Event, error) {
		if err := p.lease.Valid(ctx, nil); err != nil {
			return nil, err
		}
		p.lease.Seal(p.keeper.Seal(in.Stage.ID, &bare.Pod.ObjectMeta, detailsOf(in, file), secretsOf(in)))
		if err := live.Create(ctx, log); err != nil {
			return nil, err
		}
		made, gone, _ := live.Current()
		p.lease.ObservePod(made, gone)
		return schedule.PodCreated{Name: record.PodName{Namespace: made.Namespace, Name: made.Name}}, nil
	})
}

func (p *pods) createSecrets(ctx context.Context, a schedule.CreateSecrets, log engine.Log) {
	live, secrets := p.live, p.stage.plan.Secrets
	p.inbox.job(func() (schedule.Event, error) {
		err := p.lease.Valid(ctx, nil)
		if err == nil && a.SaveFirst {
			err = live.flush(ctx)
		}
		if err == nil {
			err = live.Complete(ctx, secrets, log)
		}
		return schedule.SecretsCreated{}, err
	})
}

func (p *pods) watch(ctx context.Context, a schedule.WatchPod, log engine.Log, nextMemory func(context.Context) int64) {
	if p.start == nil {
		p.start = p.live.WatchStart(log)
	}
	live, start, explain, hasWarm := p.live, p.start, p.stage.explainer(), p.claims.warmFinder()
	p.inbox.job(func() (_ schedule.Event, err error) {
		if a.Refresh {
			err = live.flush(ctx)
		} else if a.Until > 0 {
			live.SetOverdue(a.Overdue)
			err = start.Await(ctx, a.Until, a.Quiet)
		}
		seen := schedule.PodSeen{StartStatus: start.Look().Reworded(explain), Refreshed: a.Refresh}
		if seen.NoRoom != nil {
			seen.NextMemory, seen.WarmClaimIsFree = nextMemory(ctx), hasWarm(ctx)
		}
		return seen, err
	})
}

func (p *pods) awaitLastStatus(ctx context.Context, a schedule.AwaitLastStatus) {
	live := p.live
	p.inbox.job(func() (schedule.Event, error) {
		if a.Delete {
			if err := live.Delete(ctx); err != nil {
				return nil, err
			}
		}
		return schedule.LastStatus{NothingRan: live.NothingRan(ctx, a.Within)}, nil
	})
}

// survey outlasts an interruption for a moment.
func (p *pods) survey(work context.Context) {
	live, pending := p.live, make([]bool, len(p.stage.state.Record.Steps))
	for i, step := range p.stage.state.Record.Steps {
		pending[i] = step.Result.Status == drone.StatusPending
	}
	p.inbox.background(func() schedule.Event {
		ctx, cancel := lingering(work, reportWithin)
		defer cancel()
		return live.survey(ctx, pending)
	})
}

func (p *pods) makeWay(work context.Context, a schedule.RemovePod) {
	remove := p.remover(a.Removal)
	p.inbox.job(func() (schedule.Event, error) {
		retry.Sleep(work, a.After)
		if err := cmp.Or(p.lease.Valid(work, nil), context.Cause(work)); err != nil {
			return nil, err
		}
		ctx, cancel := lingering(work, removeWithin)
		defer cancel()
		return schedule.PodRemoved{}, remove(ctx)
	})
}

// remover gives a function for the background that removes whatever is left of the stage's pod, and then gives its claim back.
func (p *pods) remover(r schedule.Removal) func(context.Context) error {
	live, recorded, log := p.live, p.stage.state.Record.Pod, p.stage.log
	return func(ctx context.Context) (err error) {
		switch {
		case live != nil:
			err = p.remove(ctx, live, r)
		case recorded != nil && plan.HasOwnNamespace(recorded.Namespace, recorded.Name):
			err = p.engine.RemoveNamespace(ctx, recorded.Namespace)
		}
		if err == nil {
			p.claims.giveBackAfter(ctx, live, r.Return, log)
		}
		return err
	}
}

func (p *pods) remove(ctx context.Context, live *livePod, r schedule.Removal) error {
	if r.Mark {
		var spare time.Duration
		if r.Return.Outcome.MayWrite { // no other runner may cut the wait for its steps' end short
			spare = removeWithin
		}
		p.lease.EndPod(spare)
		_ = live.flush(ctx) // the removal meets the same trouble, and reports it
	}
	if p.lease.Standing().Lost {
		return lease.ErrLost
	}
	if err := live.Remove(ctx, r.Grace); err != nil {
		return err
	}
	<-live.watched
	p.lease.DropPod()
	return nil
}

// forget also lets the next pod's output be shown, as this runner knows all of its secrets.
func (p *pods) forget() { p.live, p.start, p.stage.withheld = nil, nil, "" }

func (p *pods) leave() {
	if p.live != nil {
		p.live.Leave()
	}
}
