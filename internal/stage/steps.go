package stage

import (
	"context"
	"errors"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// steps runs a stage's steps in its live pod.
type steps struct {
	stage  *current
	inbox  *inbox
	lease  *lease.Lease
	pods   *pods
	logs   *stepLogs
	claims *claims
	slots  *slots

	// ends has the means to end the last run of each step, by its number.
	ends map[int]context.CancelCauseFunc
}

// errDismissed is the cause of an Interrupt that has no failure.
var errDismissed = errors.New("no step needs the service any more")

func (s *steps) awaitSlot(ctx context.Context, a schedule.AwaitSlot) {
	free := s.slots.all.TryAcquire(1)
	if !free && a.Tell != 0 {
		s.logs.of(a.Tell).Note("waiting for a step of another build to end, as the runner is at its DRONE_RUNNER_MAX_PROCS")
	}
	s.inbox.background(func() schedule.Event {
		if !free {
			if err := s.slots.all.Acquire(ctx, 1); err != nil {
				return nil
			}
		}
		s.slots.grant()
		return schedule.SlotGranted{}
	})
}

func (s *steps) run(life, work context.Context, a schedule.RunStep) {
	live, turn, log := s.pods.live, s.turn(a), s.stage.log
	holdsSlot := a.Slot
	if a.Slot {
		s.slots.use()
	} else if a.Inherited && !turn.Step.Detached {
		holdsSlot = s.slots.all.TryAcquire(1)
	}
	parent := work
	if a.Mode == schedule.Collect {
		parent = life
	}
	ctx, end := context.WithCancelCause(parent)
	if a.Mode == schedule.ReadLog {
		end(nil) // the engine then starts nothing
	}
	s.ends[a.Step] = end
	s.inbox.background(func() schedule.Event {
		defer end(nil)
		if holdsSlot {
			defer s.slots.all.Release(1)
		}
		if a.Mode == schedule.Start {
			if err := s.lease.Valid(ctx, nil); errors.Is(err, lease.ErrLost) {
				return nil
			}
		}
		return s.follow(ctx, live, turn, a.Claim, log)
	})
}

func (s *steps) turn(a schedule.RunStep) engine.Turn {
	step, pod := s.stage.plan.Steps[a.Step-1], s.pods.live.number
	turn := engine.Turn{Step: step, Status: a.Status, Log: s.logs.output(a.Step), LauncherError: s.logs.launcherErrors(step.Name)}
	if a.Inherited && step.Token == "" { // a script's log shows by itself whether it is whole
		turn.Log.Note("another runner began this step. If the node has rotated the log since, its beginning is missing.")
	}
	if a.Inherited && a.Mode == schedule.Start {
		turn.CaughtUp = func() { go s.inbox.send(schedule.StepCaughtUp{Step: a.Step}) }
	}
	if a.Mode == schedule.Start {
		turn.Running = func(ranFor time.Duration) { s.inbox.send(schedule.StepRunning{Pod: pod, Step: a.Step, For: ranFor}) }
		turn.Pulling = func(text string) {
			s.inbox.send(schedule.StepPulling{Pod: pod, Step: a.Step, Words: s.stage.masker.Load().Hide(text)})
		}
	}
	if step.StaysOpen {
		turn.Opened = s.onOpen(turn)
	}
	if step.Detached {
		turn.Up = func() { s.inbox.send(schedule.StepReady{Step: a.Step}) }
	}
	return turn
}

// follow runs a step to its end, and sees what it has done to the claim, if it has one.
func (s *steps) follow(ctx context.Context, live *livePod, turn engine.Turn, claim schedule.Claim, log *logrus.Entry) schedule.StepEnded {
	output := &scannedLog{Log: turn.Log}
	if turn.Step.Detached {
		output.daemonDisk = &live.daemonDisk
	}
	if claim.Name != "" {
		turn.Log = output
	}
	exit, err := live.Run(ctx, turn)
	report := schedule.CacheReport{Disk: exit.Cache, NoSpace: output.complaints.Heard()}
	if low := live.daemonDisk.Load(); low != nil {
		report.DaemonDisk = *low
	}
	if claim.Name != "" && claim.Volume.Capacity == 0 && max(report.Disk.Bytes, report.DaemonDisk.Bytes) > 0 {
		report.Volume = s.claims.measure(ctx, claim, log)
	}
	return schedule.StepEnded{
		Step: turn.Step.Number, ExitCode: exit.Code, Used: exit.Used, Retried: exit.Retried, Cache: report,
		Fault: s.stage.masked(err), ServiceKill: s.stage.masked(exit.ServiceKill), Dismissed: errors.Is(err, errDismissed),
	}
}

func (s *steps) stop(ctx context.Context, a schedule.StopStep) {
	live := s.pods.live
	s.inbox.background(func() schedule.Event {
		refused := live.Stop(ctx, live.steps[a.Step-1])
		if refused == nil {
			return nil
		}
		return schedule.StopRefused{Pod: live.number, Step: a.Step, Refusal: s.stage.masked(refused)}
	})
}

func (s *steps) fail(a schedule.FailStep) {
	if live := s.pods.live; !live.Finished(live.steps[a.Step-1]) {
		s.ends[a.Step](a.Why)
	}
}
