package stage

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/drone/drone-go/drone"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// reports tells the reporter of a stage and its steps, behind the lease's fence.
type reports struct {
	stage    *current
	inbox    *inbox
	lease    *lease.Lease
	claims   *claims
	saver    *saver
	clock    clock.PassiveClock
	reporter Reporter
	// server is the reporter, or nil if that is no Server.
	server Server
	// machine is this runner's name.
	machine string
	// unfence lets reports pass a lapsed lease.
	unfence func()
}

func newReports(runner *Runner, stage *current, inbox *inbox, hold *lease.Lease, claims *claims, saver *saver, reporter Reporter) *reports {
	unfenced := make(chan struct{})
	r := &reports{
		stage: stage, inbox: inbox, lease: hold, claims: claims, saver: saver, clock: runner.clock, reporter: reporter, machine: runner.Config.Runner.Name,
		unfence: sync.OnceFunc(func() { close(unfenced) }),
	}
	r.server, _ = reporter.(Server)
	if r.server != nil {
		r.server.SetGuard(func(ctx context.Context) error { return hold.Valid(ctx, unfenced) })
		r.server.SetVersionKeeper(hold)
	}
	return r
}

// news gives the server's channels, which are nil if there is none.
func (r *reports) news() (stopped, confirmed <-chan struct{}) {
	if r.server == nil {
		return nil, nil
	}
	return r.server.Stopped(), r.server.ReceiptsChanged()
}

// announce outlasts an interruption for a moment, as its answer is the only one with the steps' IDs.
func (r *reports) announce(work context.Context) {
	stage := stageReport(r.stage.state.Record)
	r.inbox.job(func() (schedule.Event, error) {
		ctx, cancel := lingering(work, reportWithin)
		defer cancel()
		if err := r.lease.Valid(ctx, nil); err != nil {
			return nil, err
		}
		err := r.reporter.Begin(ctx, stage)
		if err != nil || r.server == nil {
			return schedule.Announced{}, err
		}
		return schedule.Announced{Receipts: r.server.Receipts()}, nil
	})
}

func (r *reports) step(a schedule.ReportStep) {
	state := &r.stage.state
	if state.IsInherited() && state.HasExactReceipt(a.Step) {
		r.server.TrustReceipt(a.Step)
	}
	r.reporter.Step(stepReport(state.Record, a.Step, a.Result))
}

func (r *reports) retire(ctx context.Context, cost *record.Cost) {
	steps, attempt := stageReport(r.stage.state.Record).Steps, r.stage.state.Record.Rerun.Attempt()
	for _, step := range steps {
		after := make([]string, len(step.DependsOn))
		for i, name := range step.DependsOn {
			after[i] = retiredName(name, attempt)
		}
		step.Name, step.DependsOn, step.ErrIgnore = retiredName(step.Name, attempt), after, true
	}
	r.inbox.job(func() (schedule.Event, error) {
		if r.server == nil {
			return schedule.Retired{Cost: cost}, nil
		}
		return schedule.Retired{Cost: cost}, r.server.Retire(ctx, steps)
	})
}

func (r *reports) end(holding context.Context, a schedule.ReportStage) {
	stage, log, save := stageReport(r.stage.state.Record), r.stage.log, r.saver.forSuccessor()
	stage.Status, stage.Error, stage.ExitCode, stage.Stopped = a.Result.Status, a.Result.Error, a.Result.ExitCode, r.clock.Now().Unix()
	if r.stage.state.IsInherited() {
		stage.Machine = r.machine
	}
	r.inbox.background(func() schedule.Event {
		ctx, cancel := lingering(holding, reportWithin)
		defer cancel()
		returned := r.returnEarly(ctx, a, save)
		err := r.reporter.End(ctx, stage)
		if err != nil && !errors.Is(err, lease.ErrLost) {
			log.WithError(err).Error("gave up reporting the stage's result")
		}
		return schedule.Reported{Failed: err != nil, Returned: returned}
	})
}

// returnEarlyWithin is the longest that a claim's return delays the report of a stage. The pod's removal tries again.
const returnEarlyWithin = 2 * time.Second

func (r *reports) returnEarly(ctx context.Context, a schedule.ReportStage, save func(context.Context) error) (returned bool) {
	if a.Return.Claim.Name == "" || !r.lease.Standing().Valid {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, returnEarlyWithin)
	defer cancel()
	if a.SaveFirst {
		if err := save(ctx); err != nil {
			return false
		}
	}
	err := r.claims.giveBack(ctx, a.Return)
	return err == nil
}

func stepReport(state record.State, number int, result record.Result) drone.Step {
	step := state.Steps[number-1]
	return drone.Step{
		StageID: state.Stage.ID, Number: number, Name: step.Name, Image: step.Image, DependsOn: step.DependsOn, Detached: step.Detached,
		Status: result.Status, ExitCode: result.ExitCode, Error: result.Error, Started: result.Started, Stopped: result.Stopped,
		ErrIgnore: result.Ignored || plan.OnFail(step.OnFail) == plan.FailIgnore && !schedule.FailsStage(result),
	}
}

// stageReport gives the stage with its steps as they stand.
func stageReport(state record.State) drone.Stage {
	stage := state.Stage
	for i, step := range state.Steps {
		stage.Steps = append(stage.Steps, new(stepReport(state, i+1, step.Result)))
	}
	return stage
}

// maxStepName is what MySQL and PostgreSQL take of a step's name, in characters.
const maxStepName = 100

func retiredName(name string, attempt int) string {
	mark := fmt.Sprintf(" (attempt %d)", attempt)
	return fmt.Sprintf("%.*s%s", maxStepName-len(mark), name, mark)
}
