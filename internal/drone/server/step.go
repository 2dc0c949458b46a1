package server

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/logtail"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

const (
	// skipDelay lets steps that are skipped at a stage's end share its last report.
	skipDelay = 250 * time.Millisecond
	// maxVersions bounds the versions that are tried for one report.
	maxVersions = 50
)

// stepReport sends one step's states, log and card, in the order that the server needs.
type stepReport struct {
	stage           *remoteStage
	logs            *logLimits
	receiptsChanged chan<- struct{}
	tail            *logtail.Tail
	live            *liveLog
	start           sync.Once
	// ended is closed once the step has its result, and done once that is dealt with.
	ended, done chan struct{}

	mu      sync.Mutex
	state   drone.Step
	receipt record.Receipt
	// mayLag means that the server may have a later version, after a takeover or a lost answer.
	mayLag bool
	// card is nil if there is none.
	card      *logtail.Tail
	discarded bool
}

func newStepReport(stage *remoteStage, logs *logLimits, receiptsChanged chan<- struct{}, receipt record.Receipt, mayLag bool) *stepReport {
	s := &stepReport{
		stage: stage, logs: logs, receiptsChanged: receiptsChanged, receipt: receipt, mayLag: mayLag,
		tail: logs.store.NewTail(), ended: make(chan struct{}), done: make(chan struct{}),
	}
	s.live = &liveLog{stage: stage, slots: logs.batches, stepID: receipt.ID, tail: s.tail, open: s.reportRunning, wake: make(chan struct{}, 1)}
	return s
}

func (s *stepReport) current() (drone.Step, record.Receipt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state, s.receipt
}

func (s *stepReport) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *stepReport) isRunning() bool {
	state, _ := s.current()
	return state.Status != "" && !IsOver(state.Status)
}

func (s *stepReport) isClosed() bool {
	_, receipt := s.current()
	return receipt.Closed
}

// withIDs gives a state with the ID, the version and the card's schema, which only the step's report knows.
func (s *stepReport) withIDs(state drone.Step) drone.Step {
	latest, receipt := s.current()
	state.ID, state.Version, state.Schema = receipt.ID, receipt.Version, latest.Schema
	return state
}

// setState takes a new state. A step that has its result keeps it.
func (s *stepReport) setState(state drone.Step) {
	s.edit(func() {
		if !isClosed(s.ended) {
			s.state = state
			if IsOver(state.Status) {
				close(s.ended)
			}
		}
	})
}

func (s *stepReport) addLine(text string) {
	var seconds int64
	if state, _ := s.current(); state.Started > 0 {
		seconds = time.Now().Unix() - state.Started
	}
	s.tail.Add(text, seconds)
	signal(s.live.wake)
}

func (s *stepReport) setCard(json []byte) {
	card := s.logs.store.NewTail()
	card.Add(string(json), 0)
	s.edit(func() {
		if !s.discarded {
			s.card, card = card, s.card
		}
	})
	if card != nil {
		card.Close()
	}
}

// discard frees the memory and disk of the log and the card.
func (s *stepReport) discard() {
	s.tail.Close()
	s.edit(func() {
		s.discarded = true
		if s.card != nil {
			s.card.Close()
		}
	})
}

func (s *stepReport) run(ctx context.Context) {
	defer close(s.done)
	s.live.stream(ctx, s.ended)
	state, _ := s.current()
	if ctx.Err() != nil {
		return
	}
	if state.Status == drone.StatusSkipped {
		select {
		case <-s.stage.ending:
			return
		case <-ctx.Done():
			return
		case <-time.After(skipDelay):
		}
	} else if err := s.store(ctx, state); isRefusedByGuard(err) {
		return
	}
	s.discard()
	s.reportResult(ctx, state)
}

// store uploads the log and the card. A log that is there already is an earlier runner's, and whole.
func (s *stepReport) store(ctx context.Context, result drone.Step) error {
	var card *logtail.Tail
	s.edit(func() { card = s.card })
	upload := uploader{stage: s.stage, slots: s.logs.uploads, stepID: s.withIDs(result).ID}
	if card != nil {
		schema, err := upload.card(ctx, card)
		s.edit(func() { s.state.Schema = schema })
		s.warn(ctx, "store the step's card", err)
		if isCardLost(err) {
			s.addLine(steplog.Noted(err.Error()))
		}
	}
	// A log that the server keeps refusing must not leave its step shown as running.
	showResult := sync.OnceFunc(func() { _ = s.report(ctx, result, s.stage.tryBriefly) })
	err := upload.log(ctx, s.tail, showResult)
	if !isDuplicate(err) {
		s.warn(ctx, "store the step's log", err)
	}
	return err
}

// reportRunning also makes the server start the step's live log afresh.
func (s *stepReport) reportRunning(ctx context.Context) (taken bool) {
	state, _ := s.current()
	if IsOver(state.Status) || s.stage.isStopped() && s.stage.view().isOver() {
		return false
	}
	err := s.report(ctx, state, s.stage.tryBriefly)
	if !isStale(err) {
		s.warn(ctx, "report the step as "+state.Status, err)
	}
	return err == nil
}

// reportResult is needed even in a cancelled build, as a cancellation misses
// the steps that were added or reported while it was at work.
func (s *stepReport) reportResult(ctx context.Context, result drone.Step) {
	err := s.report(ctx, result, func(ctx context.Context, try func(context.Context) error) error {
		return s.stage.deliver(ctx, try, nil)
	})
	if err == nil || isStale(err) && s.stage.isStopped() {
		s.edit(func() { s.receipt.Closed = true })
		signal(s.receiptsChanged)
		return
	}
	s.warn(ctx, "report the step as "+result.Status, err)
}

// report sends a state, with later versions if the known one is stale. But a
// cancellation raises the version too, and the result that it gave is left alone.
// The runner's result replaces it only for a step that has failed by itself, or where that cannot be told from a lagging version.
func (s *stepReport) report(ctx context.Context, state drone.Step, repeat func(context.Context, func(context.Context) error) error) (err error) {
	state = s.withIDs(state)
	timer := rewordTimer{probe: s.stage.probe}
	try := func(ctx context.Context) error {
		tried, err := sendReworded(state, wording.step, timer.nextTry(ctx), func(state drone.Step) error { return s.put(ctx, state) })
		s.stage.logRefusedError(tried, err, state.Error)
		return err
	}
	for range maxVersions {
		err = repeat(ctx, try)
		if !isStale(err) {
			return err
		}
		var mayLag bool
		s.edit(func() { mayLag = s.mayLag })
		if !mayLag {
			s.explainConflict(ctx)
		}
		if s.stage.isStopped() && (!mayLag || !IsOver(state.Status)) && !s.failedBeforeCancellation(state) {
			return err
		}
		s.markMayLag()
		state.Version++
	}
	return err
}

// failedBeforeCancellation is true of a step that the server has still had as running, as one that stays open for a shell.
func (s *stepReport) failedBeforeCancellation(state drone.Step) bool {
	why := s.stage.stopCause()
	return state.Status == drone.StatusFailing && why != nil && why.Reason == failure.Cancelled
}

// explainConflict finds out whether it was a cancellation that has changed the step. If that
// fails, the version may be guessed, as a step's result cannot change its build's.
func (s *stepReport) explainConflict(ctx context.Context) {
	if !s.stage.isStopped() {
		_ = s.stage.checkAlive(ctx, failure.Cancellation()) // the server changes a step for no other reason
	}
	if !s.stage.isStopped() {
		// A cancellation misses a stage that is reported while it is at work. Then only the build shows it.
		_, _ = s.stage.refresh(ctx)
	}
}

func (s *stepReport) markMayLag() { s.edit(func() { s.mayLag = true }) }

func (s *stepReport) put(ctx context.Context, state drone.Step) error {
	var confirmed drone.Step
	err := s.stage.write(ctx, request{method: http.MethodPut, path: stepPath(state.ID), body: encode(state), answer: &confirmed})
	if err == nil {
		s.edit(func() { s.receipt.Version, s.mayLag = confirmed.Version, false })
		signal(s.receiptsChanged)
	} else if isTransient(err) {
		s.markMayLag()
	}
	return err
}

func (s *stepReport) warn(ctx context.Context, what string, err error) {
	state, _ := s.current()
	if err != nil && ctx.Err() == nil && !isRefusedByGuard(err) {
		s.stage.logger().WithError(err).WithField("step", state.Name).Warn("cannot " + what)
	}
}
