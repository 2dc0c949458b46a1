package stage

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Stage is the loop of one stage in this process: it gives each event to the schedule, and each action to a performer.
// The performers run in the loop. Their work in the background gets what it needs as arguments, and answers with an event.
type Stage struct {
	// Teach adds a stage that has no server to its pipeline's history.
	Teach bool

	*current
	clock clock.Clock
	lease *lease.Lease
	inbox *inbox
	// leased is when Reserve had the Lease.
	leased timeline.Moment

	planner *planner
	queues  *queues
	claims  *claims
	pods    *pods
	saver   *saver
	steps   *steps
	logs    *stepLogs
	reports *reports
	books   *books
	exit    *exit
}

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
	// Unstored is nil unless a stage that has a server has ended, and is in no history.
	Unstored *summary.Stage
}

// newStage gives nil if the runner holds the stage already.
func (r *Runner) newStage(state schedule.State, reporter Reporter, log *logrus.Entry) *Stage {
	ticket := r.Admission.Take(state.Record.Stage.ID, state.Record.Arrived)
	if ticket == nil {
		return nil
	}
	ticket.SetQueue(state.Record.Queue)
	server, _ := reporter.(Server)
	stage, hold := newCurrent(state, log), r.Leases.New(state.Record, log)
	inbox := newInbox(stage)
	claims := &claims{stage: stage, inbox: inbox, lease: hold, clock: r.clock, pool: r.Caches}
	if server != nil {
		claims.host = r.Config.RPC.Host
	}
	pods := &pods{stage: stage, inbox: inbox, lease: hold, claims: claims, engine: r.Engine, keeper: r.Leases.Keeper, settings: r.Config, watches: r.Watches}
	saver := &saver{stage: stage, inbox: inbox, lease: hold, pods: pods, namespace: r.Config.StateNamespace()}
	books := &books{runner: r, stage: stage, pods: pods, hasServer: server != nil}
	logs := &stepLogs{stage: stage, pods: pods, books: books, reporter: reporter, settings: r.Config, metrics: r.Metrics, open: map[int]*steplog.Writer{}}
	return &Stage{
		current: stage, clock: r.clock, lease: hold, inbox: inbox, claims: claims, pods: pods, saver: saver, books: books, logs: logs,
		planner: &planner{stage: stage, inbox: inbox, lease: hold, pods: pods, logs: logs, runner: r, server: server},
		queues:  &queues{stage: stage, inbox: inbox, ticket: ticket, engine: r.Engine},
		steps:   &steps{stage: stage, inbox: inbox, lease: hold, pods: pods, logs: logs, claims: claims, slots: &slots{all: r.slots}, ends: map[int]context.CancelCauseFunc{}},
		reports: newReports(r, stage, inbox, hold, claims, saver, reporter),
		exit:    &exit{stage: stage, lease: hold, pods: pods, claims: claims, books: books, server: server},
	}
}

func (s *Stage) close() {
	s.inbox.close()
	s.lease.Stop()
	s.pods.leave()
	s.queues.ticket.Free()
	s.steps.slots.close()
}

// HasSteps reports whether any step of a prepared stage can run.
func (s *Stage) HasSteps() bool { return len(s.planner.prepared.plan.Steps) > 0 }

// Stop ends the stage for the given reason. The first reason stands.
func (s *Stage) Stop(why *failure.Failure) {
	select {
	case s.inbox.stops <- why:
	default:
	}
}

// Drop undoes Reserve. Unless the server is sure to have refused, the Lease stays for a runner to ask again.
func (s *Stage) Drop(ctx context.Context, refused bool) {
	s.close()
	if refused {
		s.exit.unlock(ctx)
	}
}

// Run takes the stage to its end. One that has not begun when taking ends is handed back.
// When holding ends, it is handed over to another runner, or ended where none would find it.
func (s *Stage) Run(taking, holding context.Context) Result {
	s.books.teach = s.Teach
	s.loop(taking, holding)
	return s.books.close()
}

func (s *Stage) loop(taking, holding context.Context) {
	defer s.close()
	life, endLife := context.WithCancel(context.Background())
	defer endLife()
	work, interrupt := context.WithCancelCause(life)
	defer interrupt(nil)
	perform := func(action schedule.Action) {
		switch a := action.(type) {
		case schedule.Interrupt:
			interrupt(causeOf(a))
		case schedule.Retire:
			work, interrupt = context.WithCancelCause(life)
		}
		s.perform(taking, holding, life, work, action)
		s.books.account(holding, action)
	}
	stopped, confirmed := s.reports.news()
	leaving, leaseChanged := holding.Done(), s.lease.Standing().Changed
	var deadline <-chan time.Time
	for ok := s.step(schedule.Began{}, perform); ok && !s.state.IsDone(); {
		if at, known := s.state.Deadline(); known && deadline == nil {
			deadline = s.clock.After(at.Sub(s.clock.Now()))
		}
		var event schedule.Event = schedule.Changed{}
		select {
		case event = <-s.inbox.events:
		case why := <-s.inbox.stops:
			event = schedule.Stopped{Why: why}
		case <-stopped:
			event, stopped = schedule.Stopped{Why: s.reports.server.StopCause()}, nil
		case <-leaving:
			event, leaving = schedule.Leaving{}, nil
		case <-confirmed:
			event = schedule.Confirmed{Receipts: s.reports.server.Receipts()}
		case <-deadline:
		case <-leaseChanged:
		}
		leaseChanged = s.lease.Standing().Changed
		ok = s.step(event, perform)
	}
}

func causeOf(a schedule.Interrupt) error {
	if a.Why == nil {
		return errDismissed
	}
	return a.Why
}

// step applies one event. After a panic it aborts the stage. After a second one it
// gives up, so that the lease lapses and a successor counts a crash.
func (s *Stage) step(event schedule.Event, perform func(schedule.Action)) (ok bool) {
	defer failure.Recover(s.log, func(why *failure.Failure) {
		defer failure.Recover(s.log, func(*failure.Failure) { s.books.setResult(HandedOver, failure.Internal) })
		s.apply(schedule.Aborted{Why: why}, perform)
		ok = true
	})
	s.apply(event, perform)
	return true
}

func (s *Stage) apply(event schedule.Event, perform func(schedule.Action)) {
	var actions []schedule.Action
	s.state, actions = schedule.Next(s.state, event, s.facts())
	s.lease.Record(s.state.Record)
	for _, action := range actions {
		perform(action)
	}
}

func (s *Stage) facts() schedule.Facts {
	now, at := s.lease.Standing(), s.clock.Now()
	return schedule.Facts{
		Now: at.Unix(), Millis: at.UnixMilli() % 1000, Lost: now.Lost, MayReplace: now.MayReplace,
		Findable:     now.HasObject || now.HasPod && s.pods.isInWatchedNamespace(),
		PodIsWatched: s.reports.server != nil && !now.ObjectCoversPod,
		Pod:          s.pods.facts(),
	}
}
