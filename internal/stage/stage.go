package stage

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/ledger"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/admission"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// Stage is one stage in the hands of this process. Only its loop uses its
// fields. Work in the background gets what it needs as arguments, and answers with an event.
type Stage struct {
	// Teach adds a stage that has no server to its pipeline's history.
	Teach bool

	runner   *Runner
	log      *logrus.Entry
	reporter Reporter
	// server is the reporter, or nil if that is no Server.
	server Server
	lease  *lease.Lease
	ticket *admission.Ticket
	logs   *stepLogs

	state   schedule.State
	first   []schedule.Action
	answers chan answer
	stops   chan *failure.Failure
	// found is nil unless the stage was taken over, and prepared unless it was loaded before Run.
	found    *Found
	prepared *loaded
	// details is nil unless the stage's repository and build are known.
	details *intake.Job
	// input is nil if the stage cannot be compiled again.
	input   *compiler.Input
	plan    *plan.Plan
	attempt *attempt
	// droppedCache is why a pod could not start with a cache's claim. Later ones get none.
	droppedCache *failure.Failure
	// spareSlots counts the slots that were granted, and that no step has yet.
	spareSlots int64
	// result has no status until the stage is known to want one.
	result Result
	times  ledger.Times
	// totals are for the line about the stage's end, and remembering counts the writes of the history.
	totals      logrus.Fields
	remembering sync.WaitGroup

	// unfenced is closed, by unfence, once reports may pass a lapsed lease.
	unfenced chan struct{}
	unfence  func()
	// closed is closed once the loop has ended.
	closed chan struct{}
}

// answer runs in the loop, where it may keep what its job has made, and gives the event.
type answer func() schedule.Event

func just(event schedule.Event) answer { return func() schedule.Event { return event } }

// HandedOver is the status of a stage that another runner carries on.
const HandedOver = "handed_over"

// Result is how a stage left this process.
type Result struct {
	// Status is the Drone server's word for it, or HandedOver. It is empty for a stage that was handed back, or needed no report.
	Status string
	Reason failure.Reason
	// Used has the steps that were measured.
	Used  []usage.Step
	Sizes sizing.Result
}

// newStage gives nil if the runner holds the stage already.
func (r *Runner) newStage(state schedule.State, first []schedule.Action, reporter Reporter, log *logrus.Entry) *Stage {
	ticket := r.Admission.Take(state.Record.Stage.ID, state.Record.Arrived)
	if ticket == nil {
		return nil
	}
	ticket.SetQueue(state.Record.Queue)
	s := &Stage{
		runner: r, log: log, reporter: reporter, lease: r.Leases.New(state.Record, log), ticket: ticket, plan: &plan.Plan{},
		logs:  newStepLogs(reporter, r.Config.Runner.Cards),
		state: state, first: first, answers: make(chan answer), stops: make(chan *failure.Failure, 1),
		unfenced: make(chan struct{}), closed: make(chan struct{}),
	}
	if arrived := state.Record.Arrived; arrived != 0 {
		s.times.Accepted = time.UnixMilli(arrived)
	}
	s.unfence = sync.OnceFunc(func() { close(s.unfenced) })
	s.server, _ = reporter.(Server)
	if s.server != nil {
		s.server.Guard(func(ctx context.Context) error { return s.lease.Valid(ctx, s.unfenced) })
		s.server.KeepVersionIn(s.lease)
	}
	return s
}

func (s *Stage) close() {
	close(s.closed)
	s.lease.Stop()
	s.attempt.leave()
	s.ticket.Free()
	s.runner.slots.Release(s.spareSlots) // a stage that is lost ends without a look at its last event
}

// HasSteps reports whether any step of a prepared stage can run.
func (s *Stage) HasSteps() bool { return len(s.prepared.plan.Steps) > 0 }

// Stop ends the stage for the given reason. The first reason stands.
func (s *Stage) Stop(why *failure.Failure) {
	select {
	case s.stops <- why:
	default:
	}
}

// Run takes the stage to its end. One that has not begun when taking ends is handed back.
// When holding ends, it is handed over to another runner, or ended where none would find it.
func (s *Stage) Run(taking, holding context.Context) Result {
	s.loop(taking, holding)
	s.result.Used, s.result.Sizes = s.logs.used, s.plan.Sizes
	if s.result.Status != "" {
		s.runner.Metrics.StageEnded(s.result.Status, string(s.result.Reason))
		s.remembering.Wait()
		s.log.WithFields(s.totals).WithFields(logrus.Fields{"result": s.result.Status, "reason": s.result.Reason}).Info("done with the stage")
	}
	return s.result
}

func (s *Stage) loop(taking, holding context.Context) {
	defer s.close()
	life, endLife := context.WithCancel(context.Background())
	defer endLife()
	work, interrupt := context.WithCancelCause(life)
	defer interrupt(nil)
	perform := func(action schedule.Action) {
		if action == (schedule.Retire{}) {
			work, interrupt = context.WithCancelCause(life)
		}
		s.perform(taking, holding, life, work, interrupt, action)
		s.account(holding, action)
	}
	var stopped, confirmed <-chan struct{}
	if s.server != nil {
		stopped, confirmed = s.server.Stopped(), s.server.Confirmed()
	}
	leaving, leaseChanged := holding.Done(), s.lease.Standing().Changed
	var deadline <-chan time.Time
	for ok := s.step(nil, perform); ok && !s.state.IsDone(); {
		if at, known := s.state.Deadline(); known && deadline == nil {
			deadline = s.runner.clock.After(at.Sub(s.runner.clock.Now()))
		}
		next := just(schedule.Changed{})
		select {
		case next = <-s.answers:
		case why := <-s.stops:
			next = just(schedule.Stopped{Why: why})
		case <-stopped:
			next, stopped = just(schedule.Stopped{Why: s.server.StopCause()}), nil
		case <-leaving:
			next, leaving = just(schedule.Leaving{}), nil
		case <-confirmed:
			s.lease.RenewWithin(lease.SaveSoon)
			next = just(schedule.Confirmed{Receipts: s.server.Receipts()})
		case <-deadline:
		case <-leaseChanged:
		}
		leaseChanged = s.lease.Standing().Changed
		ok = s.step(next, perform)
	}
}

// step applies one event. After a panic it aborts the stage. After a second one it
// gives up, so that the lease lapses and a successor counts a crash.
func (s *Stage) step(next answer, perform func(schedule.Action)) (ok bool) {
	defer failure.Recover(s.log, func(why *failure.Failure) {
		defer failure.Recover(s.log, func(*failure.Failure) { s.setResult(HandedOver, failure.Internal) })
		s.apply(just(schedule.Aborted{Why: why}), perform)
		ok = true
	})
	s.apply(next, perform)
	return true
}

// apply feeds an event to the schedule, and performs its actions. The first actions need no event.
func (s *Stage) apply(next answer, perform func(schedule.Action)) {
	actions, queue := s.first, s.state.Record.Queue
	if next != nil {
		event := next()
		s.state, actions = schedule.Next(s.state, event, s.facts())
	}
	s.lease.Record(s.state.Record)
	if s.state.Record.Queue != queue {
		s.ticket.SetQueue(s.state.Record.Queue)
		s.times.Queued(s.state.Record.Queue != "", s.runner.clock.Now())
	}
	for _, action := range actions {
		perform(action)
	}
}

func (s *Stage) facts() schedule.Facts {
	now := s.lease.Standing()
	return schedule.Facts{
		Now: s.runner.clock.Now().Unix(), Lost: now.Lost, MayReplace: now.MayReplace,
		Findable: now.HasObject || now.HasPod && s.runner.Watches(s.plan.Pod.Namespace),
	}
}

// background runs work in a goroutine of its own. A panic there aborts this stage, and no other.
func (s *Stage) background(work func() answer) {
	log := s.log
	go func() {
		defer failure.Recover(log, func(why *failure.Failure) { s.send(just(schedule.Aborted{Why: why})) })
		if next := work(); next != nil {
			s.send(next)
		}
	}()
}

// send reports whether the loop has taken the answer.
func (s *Stage) send(next answer) bool {
	select {
	case s.answers <- next:
		return true
	case <-s.closed:
		return false
	}
}

// job runs work in the background, and answers with Failed if it fails.
func (s *Stage) job(work func() (answer, error)) {
	s.background(func() answer {
		next, err := work()
		if err == nil {
			return next
		}
		return func() schedule.Event { return schedule.Failed{Fault: s.logs.masked(err).WithSizes(s.plan.Sizes)} }
	})
}
