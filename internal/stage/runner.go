// Package stage runs a stage: one loop performs what internal/stage/schedule decides,
// and feeds back what happens. It joins the compiler, the engine, the lease and a Reporter.
package stage

import (
	"context"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/server"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/admission"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Reporter is told what happens to a stage. Only Begin and End may block.
type Reporter interface {
	// Begin announces the steps. It is not called if an earlier runner is known to have, and again for a rerun.
	Begin(ctx context.Context, stage drone.Stage) error
	// Step gives a step's new state. Its log is complete before its result comes.
	Step(step drone.Step)
	Line(step int, text string)
	Card(step int, json []byte)
	End(ctx context.Context, stage drone.Stage) error
}

// Server is a Reporter whose stage can outlive this process.
type Server interface {
	Reporter
	// Refresh reads the stage's details.
	Refresh(ctx context.Context) (intake.Job, error)
	// Describe tells of the stage's repository and build, wherever the runner has them from.
	Describe(job intake.Job)
	// CheckAlive succeeds if the server still has the stage as running. It reads no details.
	CheckAlive(ctx context.Context) error
	// Stopped is closed once the server wants no more of the stage, and StopCause then says why.
	Stopped() <-chan struct{}
	StopCause() *failure.Failure
	// Receipts has an entry for each step, and ReceiptsChanged signals a change of them.
	Receipts() []record.Receipt
	ReceiptsChanged() <-chan struct{}
	Inherit(state record.State)
	// TrustReceipt comes before the report of a step that no other runner has reported since its receipt.
	TrustReceipt(step int)
	SetVersionKeeper(keeper server.VersionKeeper)
	// SetGuard gives a check that must pass before each request that changes anything.
	SetGuard(check func(context.Context) error)
	// Flush waits until the steps that have ended are reported.
	Flush(ctx context.Context)
	HandBack(stage drone.Stage) error
	// Retire gives the steps of a lost attempt their last state. SetEarlierSteps says how many such steps come before the next Begin's.
	Retire(ctx context.Context, steps []*drone.Step) error
	SetEarlierSteps(steps int)
}

// Runner is what all stages share.
type Runner struct {
	Config    *config.Config
	Engine    *engine.Engine
	Leases    *lease.Issuer
	Admission *admission.Control
	Metrics   *metrics.Metrics
	History   *store.Store
	Caches    *cache.Pool
	// Watches reports whether runners with these settings would find a pod in a namespace.
	Watches func(namespace string) bool
	// UsesHistory is called before a stage reads its history.
	UsesHistory func()

	clock  clock.WithTicker
	intake *intake.Intake
	// slots counts the running steps of all stages, for DRONE_RUNNER_MAX_PROCS.
	slots *semaphore.Weighted
}

// NewRunner sends no request. The zero Keeper is for stages with no server, and counters may be nil.
func NewRunner(settings *config.Config, client *kube.Client, keeper record.Keeper, clock clock.WithTicker, counters *metrics.Metrics, log *logrus.Entry) *Runner {
	return &Runner{
		Config: settings, Engine: engine.New(client, settings, counters), Metrics: counters,
		Leases:      &lease.Issuer{Client: client, Keeper: keeper, Clock: clock, Runner: settings.Runner.Name, Length: settings.Engine.Lease.Value()},
		Admission:   admission.New(settings.Runner.Capacity, settings.Runner.MaxWaiting, clock, counters),
		History:     store.New(client, settings.StateNamespace(), clock, log),
		Caches:      cache.NewPool(client, settings.Cache, clock, log),
		UsesHistory: func() {},
		Watches:     func(string) bool { return false },
		clock:       clock, intake: intake.New(settings), slots: semaphore.NewWeighted(int64(settings.Runner.MaxProcs)),
	}
}

func (r *Runner) rules() schedule.Rules {
	c := r.Config
	return schedule.Rules{
		PodRetries: c.Engine.PodRetries, LimitSteps: c.Runner.MaxProcs > 0, KeepFailed: c.Engine.KeepFailed.Value(),
		ReserveWait: c.Resources.ReserveWait.Value(), StartTimeout: c.Engine.StartTimeout.Value(),
		KeepsCaches: c.Cache.IsOn(), CacheWait: c.Cache.Wait.Value(),
		// Their leases run out within one renewal of each other, or they are handed over once their reports are through.
		TakeoverSpread: c.Engine.Lease.Value()/3 + lastChance,
	}
}

// Prepare compiles a stage that has no server, and changes nothing anywhere.
func (r *Runner) Prepare(ctx context.Context, job intake.Job, reporter Reporter, log *logrus.Entry) (*Stage, error) {
	s := r.newStage(schedule.Accept(record.State{Stage: *job.Stage}, r.rules()), reporter, log)
	s.planner.prepared, s.details = s.planner.loader(nil).fresh(ctx, job), &job
	if why := s.planner.prepared.event.Stop; why != nil {
		s.close()
		return nil, why
	}
	return s, nil
}

// Reserve gives a stage its Lease, so that it is found if the runner dies once it has
// accepted it. It gives nil if this runner holds the stage already. The caller must Run or Drop the stage.
func (r *Runner) Reserve(ctx context.Context, row drone.Stage, server Server, log *logrus.Entry) *Stage {
	row.Machine = r.Config.Runner.Name
	s := r.newStage(schedule.Accept(record.State{Stage: row, Arrived: r.clock.Now().UnixMilli()}, r.rules()), server, log)
	if s != nil {
		s.lease.Acquire(ctx)
		s.leased = timeline.At(r.clock.Now())
	}
	return s
}

// Accepted takes the row with which the server has given a reserved stage to this runner. It comes before Run.
func (s *Stage) Accepted(row drone.Stage) {
	s.state.Record = s.state.Record.Accepted(row, s.leased, timeline.At(s.clock.Now()))
}
