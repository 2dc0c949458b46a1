// Package stage is the life of a stage: compile, start, walk the graph, report,
// clean up. It joins the compiler and the engine, tells a Reporter what
// happens, and can start from any recorded state of the steps.
package stage

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/usage"
)

// Reporter is told what happens to a stage. Only Begin and End may block.
type Reporter interface {
	// Begin announces the steps. It is not called for a stage that is carried on.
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
	// Receipts has an entry for each step.
	Receipts() []record.Receipt
	// Guard gives a check that must pass before each request.
	Guard(check func(context.Context) error)
	// Settle waits until the steps that have ended are reported.
	Settle(ctx context.Context)
}

// Runner is what all stages share.
type Runner struct {
	Config  *config.Config
	Intake  *intake.Intake
	Engine  *engine.Engine
	Metrics *metrics.Metrics
	Keeper  record.Keeper

	procs procs
}

// Stage is one stage in the hands of this process.
type Stage struct {
	*Runner
	log      *logrus.Entry
	reporter Reporter
	// server is the reporter, or nil if that is no Server.
	server Server

	// row is the stage as the server has it, without steps.
	row         drone.Stage
	timeout     time.Duration
	buildStatus string
	// input is nil if the stage cannot be compiled again.
	input  *compiler.Input
	plan   *plan.Plan
	masker *steplog.Masker
	// unlogged means that the secrets are unknown, so that no output may be shown.
	unlogged bool
	// secrets are those to make if the pod's first runner died before it had.
	secrets []plan.Secret

	pod      *engine.Pod
	hold     *hold
	progress *progress
	logs     map[int]*steplog.Writer
	used     []usage.Step
	// inherited has the steps that an earlier runner began and did not close.
	inherited []flight

	// leaving, once set, stays: the walk has given up the steps.
	leaving bool
	// foregone is closed when the stage is cancelled or times out.
	foregone chan struct{}

	stopMu   sync.Mutex
	whyStop  error
	stopWork context.CancelCauseFunc
}

// HandedOver is the status of a stage that another runner carries on.
const HandedOver = "handed_over"

// Result is how a stage left this process.
type Result struct {
	// Status is the Drone server's word for it, or HandedOver.
	Status string
	Reason failure.Reason
	Error  string
	// Used has the steps that were measured.
	Used  []usage.Step
	Sizes sizing.Result
}

func (r *Runner) newStage(row drone.Stage, reporter Reporter, log *logrus.Entry) *Stage {
	row.Steps = nil
	server, _ := reporter.(Server)
	return &Stage{
		Runner: r, reporter: reporter, server: server, log: log, row: row, plan: &plan.Plan{}, masker: steplog.NewMasker(nil),
		progress: newProgress(nil), logs: map[int]*steplog.Writer{}, foregone: make(chan struct{}),
	}
}

// Stop ends the stage for the given reason. The first reason stands.
func (s *Stage) Stop(why *failure.Failure) { s.interrupt(why) }

// IsStopped reports whether the stage has been told to end.
func (s *Stage) IsStopped() bool {
	s.stopMu.Lock()
	defer s.stopMu.Unlock()
	return s.whyStop != nil
}

func (s *Stage) interrupt(why error) {
	s.stopMu.Lock()
	defer s.stopMu.Unlock()
	if s.whyStop = cmp.Or(s.whyStop, why); s.stopWork != nil {
		s.stopWork(s.whyStop)
	}
}

// errLeaving interrupts a stage whose runner is stopping.
var errLeaving = errors.New("the runner is stopping")

// Run takes the stage to its end. If ctx ends first, it hands the stage over to
// another runner, or ends it where none could carry it on.
func (s *Stage) Run(ctx context.Context) Result {
	result := s.run(ctx)
	s.log.WithFields(logrus.Fields{"result": result.Status, "reason": result.Reason}).Info("done with the stage")
	return result
}

func (s *Stage) run(ctx context.Context) Result {
	defer context.AfterFunc(ctx, func() { s.interrupt(errLeaving) })()
	work, cancel := s.workContext()
	defer cancel()

	if s.pod == nil {
		s.begin(work)
	} else {
		s.rejoin(work)
	}
	if !s.canLeave(work) {
		s.walk(work)
	}
	if s.canLeave(work) {
		return s.handOver(lastChance)
	}
	return s.finish(ctx)
}

// workContext ends, with the cause, when the stage is interrupted or its time is up.
func (s *Stage) workContext() (context.Context, context.CancelFunc) {
	work, stop := context.WithCancelCause(context.Background())
	s.stopMu.Lock()
	if s.stopWork = stop; s.whyStop != nil {
		stop(s.whyStop)
	}
	s.stopMu.Unlock()
	timed, cancel := context.WithDeadlineCause(work, time.Unix(s.row.Started, 0).Add(s.timeout), failure.TimedOut(s.timeout))
	context.AfterFunc(timed, func() {
		if reason := failureOf(context.Cause(timed)).Reason; reason == failure.Cancelled || reason == failure.Timeout {
			close(s.foregone)
		}
	})
	return timed, func() { cancel(); stop(nil) }
}

// failureOf names what interrupted a stage that will not be handed over.
func failureOf(err error) *failure.Failure {
	if errors.Is(err, errLeaving) {
		return failure.StoppedEarly()
	}
	return failure.From(err, failure.Cluster)
}
