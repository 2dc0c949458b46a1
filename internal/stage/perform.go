package stage

import (
	"context"
	"errors"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// perform does one action. Only a stage's last may block. Life ends with the loop, and work when it is interrupted.
func (s *Stage) perform(taking, holding, life, work context.Context, interrupt context.CancelCauseFunc, action schedule.Action) {
	switch a := action.(type) {
	case schedule.Load:
		s.load(taking, a)
	case schedule.Announce:
		s.announce(work)
	case schedule.CreatePod:
		s.createPod(work)
	case schedule.Save:
		s.job(func() (answer, error) { return s.save(work) })
	case schedule.SaveSoon:
		s.lease.RenewWithin(lease.SaveSoon)
	case schedule.ClearCrashes:
		s.saveNow()
		s.ticket.EndIsolation()
	case schedule.StartProbation:
		s.background(func() answer {
			retry.Sleep(life, a.Length)
			return just(schedule.ProbationEnded{})
		})
	case schedule.PlacePod:
		s.placePod(work, a)
	case schedule.RemovePod:
		s.removePod(work, a)
	case schedule.Replan:
		s.replan(work)
	case schedule.Survey:
		s.survey(work)
	case schedule.AwaitSlot:
		s.awaitSlot(work, a)
	case schedule.FreeSlot:
		s.spareSlots--
		s.runner.slots.Release(1)
	case schedule.RunStep:
		s.runStep(life, work, a)
	case schedule.Release:
		s.shrink(work, a)
	case schedule.Note:
		s.note(a)
	case schedule.CloseLog:
		s.closeLog(a)
	case schedule.ReportStep:
		if s.found != nil && s.state.HasExactReceipt(a.Step) {
			s.server.TrustReceipt(a.Step)
		}
		s.reporter.Step(s.stepReport(a.Step, a.Result))
	case schedule.Interrupt:
		if a.Why != nil {
			interrupt(a.Why)
		}
		interrupt(errDismissed) // the first cause stands
	case schedule.Unfence:
		s.unfence()
	case schedule.Retire:
		s.retire(work)
	case schedule.Reload:
		s.reload(work)
	case schedule.DenyRerun:
		s.runner.Metrics.RerunDenied(string(a.Obstacle))
	case schedule.ReportStage:
		s.reportStage(holding, a.Result)
	case schedule.CleanUp:
		s.cleanUp(holding, a)
	case schedule.HandOver:
		s.handOver()
	case schedule.HandBack:
		s.handBack(holding)
	case schedule.LetGo:
		s.setResult(HandedOver, failure.None)
	}
}

func (s *Stage) save(ctx context.Context) (answer, error) {
	err := s.lease.Renew(ctx)
	if err != nil && ctx.Err() == nil && !errors.Is(err, lease.ErrLost) {
		err = failure.Refusal(err, "an update of the stage's Lease", s.runner.Config.StateNamespace(), 0)
	}
	if err != nil {
		return nil, err
	}
	return just(schedule.Saved{}), nil
}

// saveNow writes the record in the background, where a successor would look for it.
func (s *Stage) saveNow() {
	if s.lease.Standing().HasObject {
		s.lease.RenewWithin(0)
	} else if s.attempt.exists() {
		s.attempt.pod.Save(0)
	}
}

func (s *Stage) awaitSlot(ctx context.Context, a schedule.AwaitSlot) {
	free := s.runner.slots.TryAcquire(1)
	if !free && a.Tell != 0 {
		s.logOf(a.Tell).Note("waiting for a step of another build to end, as the runner is at its DRONE_RUNNER_MAX_PROCS")
	}
	granted := func() schedule.Event {
		s.spareSlots++
		return schedule.SlotGranted{}
	}
	s.background(func() answer {
		if (free || s.runner.slots.Acquire(ctx, 1) == nil) && !s.send(granted) {
			s.runner.slots.Release(1)
		}
		return nil
	})
}

func (s *Stage) runStep(life, work context.Context, a schedule.RunStep) {
	step, attempt := s.plan.Steps[a.Step-1], s.attempt
	turn := engine.Turn{Step: step, Status: a.Status, Log: s.logs.output(s.logOf(a.Step)), LauncherError: s.logs.launcherErrors(s.log, step.Name)}
	if a.Inherited && step.Token == "" { // a script's log shows by itself whether it is whole
		turn.Log.Note("another runner began this step. If the node has rotated the log since, its beginning is missing.")
	}
	if a.Inherited && a.Mode == schedule.Start {
		caughtUp := func() schedule.Event {
			s.saveNow() // the step has been reported again, and a receipt that lags costs the next successor a read
			return schedule.StepCaughtUp{Step: a.Step}
		}
		turn.CaughtUp = func() { go s.send(caughtUp) }
	}
	if step.Detached {
		turn.Up = func() { s.send(just(schedule.StepReady{Step: a.Step})) }
	}
	if a.Slot {
		s.spareSlots--
	}
	holdsSlot := a.Slot || a.Inherited && !step.Detached && s.runner.slots.TryAcquire(1)
	s.background(func() answer {
		if holdsSlot {
			defer s.runner.slots.Release(1)
		}
		parent := work
		if a.Mode == schedule.Collect {
			parent = life
		}
		ctx, cancel := context.WithCancelCause(parent)
		defer cancel(nil)
		if a.Mode == schedule.ReadLog {
			cancel(nil)
		}
		if a.SaveFirst {
			if err := s.saveBar(ctx, attempt); err != nil {
				cancel(err)
			}
		}
		// Once ctx has ended, Run starts nothing.
		if a.Mode == schedule.Start && errors.Is(s.lease.Valid(ctx, nil), lease.ErrLost) {
			return nil
		}
		exit, err := attempt.cache.run(ctx, turn, attempt.pod.Run)
		return func() schedule.Event {
			return schedule.StepEnded{
				Step: a.Step, ExitCode: exit.Code, Used: exit.Used, Retried: exit.Retried, Fault: s.logs.masked(err), Dismissed: errors.Is(err, errDismissed),
			}
		}
	})
}

func (s *Stage) stepReport(number int, result record.Result) drone.Step {
	step := s.state.Record.Steps[number-1]
	return drone.Step{
		StageID: s.state.Record.Stage.ID, Number: number, Name: step.Name, Image: step.Image, DependsOn: step.DependsOn, Detached: step.Detached,
		Status: result.Status, ExitCode: result.ExitCode, Error: result.Error, Started: result.Started, Stopped: result.Stopped,
		ErrIgnore: result.Ignored || plan.OnFail(step.OnFail) == plan.FailIgnore && !schedule.FailsStage(result),
	}
}

// report gives the stage with its steps as they stand.
func (s *Stage) report() drone.Stage {
	stage := s.state.Record.Stage
	for i, step := range s.state.Record.Steps {
		stage.Steps = append(stage.Steps, new(s.stepReport(i+1, step.Result)))
	}
	return stage
}

// announce outlasts an interruption for a moment, as its answer is the only one with the steps' IDs.
func (s *Stage) announce(work context.Context) {
	stage := s.report()
	s.job(func() (answer, error) {
		ctx, cancel := lingering(work, reportWithin)
		defer cancel()
		if err := s.lease.Valid(ctx, nil); err != nil {
			return nil, err
		}
		if err := s.reporter.Begin(ctx, stage); err != nil || s.server == nil {
			return just(schedule.Announced{}), err
		}
		return just(schedule.Announced{Receipts: s.server.Receipts()}), nil
	})
}
