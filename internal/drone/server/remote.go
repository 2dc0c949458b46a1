package server

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// remoteStage is one stage on the server: what the runner knows of it, and the way to change it.
type remoteStage struct {
	rpc         *rpc
	id, buildID int64

	// stopped is closed once the build is known to be cancelled, or the stage to be ended by the server.
	stopped chan struct{}
	// versionLock is full during a request that changes the stage or learns its version.
	versionLock chan struct{}
	// ending is closed once the stage has its result, which then waits for the steps' reports.
	ending     chan struct{}
	warnOfWait sync.Once
	// retiring means that a new attempt waits for the steps' reports, and earlierSteps counts those of the attempts before.
	retiring     atomic.Bool
	earlierSteps atomic.Int64

	mu          sync.Mutex
	log         *logrus.Entry
	guard       func(context.Context) error
	keeper      VersionKeeper
	known       stageView
	whyStopped  *failure.Failure
	endingSince time.Time
}

// stageView is what the runner knows of the stage on the server.
type stageView struct {
	version int64
	// exact means that no runner can have raised the version since it was learned.
	// ended means that the server has raised it, which it does only to end a stage.
	exact, ended bool
	// lastReport is the stage as its holder last reported it. It is nil while the stage may be another runner's.
	lastReport *drone.Stage

	// The rest is empty until the stage's details are read.

	status, buildStatus string
	// buildPath is the build in the server's public API.
	buildPath string
	public    bool
}

func (v stageView) isOver() bool { return v.ended || v.showsResult() }

// showsResult reports whether the stage had a result when its details were last read.
func (v stageView) showsResult() bool { return v.status != "" && IsOver(v.status) }

func newRemoteStage(rpc *rpc, stage drone.Stage, log *logrus.Entry) *remoteStage {
	return &remoteStage{
		rpc: rpc, id: stage.ID, buildID: stage.BuildID, log: log, keeper: noKeeper{}, known: stageView{version: stage.Version},
		stopped: make(chan struct{}), versionLock: make(chan struct{}, 1), ending: make(chan struct{}),
	}
}

func (s *remoteStage) view() stageView {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.known
}

func (s *remoteStage) learn(edit func(*stageView)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.known)
}

// stop notes that the server has cancelled or ended the stage. Only the first reason is kept.
func (s *remoteStage) stop(why *failure.Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.whyStopped == nil {
		s.whyStopped = why
		close(s.stopped)
	}
}

func (s *remoteStage) stopCause() *failure.Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.whyStopped
}

func (s *remoteStage) isStopped() bool { return isClosed(s.stopped) }

func (s *remoteStage) markEnding() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.endingSince.IsZero() {
		s.endingSince = time.Now()
		close(s.ending)
	}
}

func (s *remoteStage) logger() *logrus.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log
}

func (s *remoteStage) setLogger(log *logrus.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = log
}

func (s *remoteStage) setGuard(guard func(context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.guard = guard
}

func (s *remoteStage) setVersionKeeper(keeper VersionKeeper) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keeper = keeper
}

func (s *remoteStage) versionKeeper() VersionKeeper {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keeper
}

func (s *remoteStage) checkGuard(ctx context.Context) error {
	s.mu.Lock()
	guard := s.guard
	s.mu.Unlock()
	if guard != nil {
		if err := guard(ctx); err != nil {
			return refusedByGuard{err}
		}
	}
	return context.Cause(ctx)
}

// write makes one request that changes something, if the guard allows it.
func (s *remoteStage) write(ctx context.Context, r request) error {
	if err := s.checkGuard(ctx); err != nil {
		return err
	}
	return s.warnIfOverdue(s.rpc.call(ctx, r))
}

// warnIfOverdue logs, once, that failures are delaying the report of the stage's result. It returns err.
func (s *remoteStage) warnIfOverdue(err error) error {
	s.mu.Lock()
	overdue := !s.endingSince.IsZero() && time.Since(s.endingSince) > shortRetry
	s.mu.Unlock()
	if overdue && isTransient(err) {
		s.warnOfWait.Do(func() { s.logger().WithError(err).Error("cannot report the stage's result; trying again") })
	}
	return err
}

// probe shows whether the server can write to its database, which a ping does not.
// It reports a version that no stage has, so a healthy server changes nothing and answers 409.
func (s *remoteStage) probe(ctx context.Context) error {
	stale := drone.Stage{ID: s.id, BuildID: s.buildID, Status: drone.StatusRunning, Version: -1}
	return s.warnIfOverdue(s.rpc.call(ctx, request{method: http.MethodPut, path: stagePath(s.id), body: encode(stale)}))
}

// tryBriefly repeats a request while the server is down, and for a moment if only that request fails.
func (s *remoteStage) tryBriefly(ctx context.Context, try func(context.Context) error) error {
	return retryWhileDown(ctx, shortRetry, s.probe, try)
}

// maxRefusals bounds how long a request that a healthy server refuses may delay the stage's result, in periods of longRetry.
const maxRefusals = 2

// deliver repeats a request for as long as the stage lives. Each time that a
// healthy server has refused it for longRetry, fallback is tried, if there is one.
func (s *remoteStage) deliver(ctx context.Context, try, fallback func(context.Context) error) error {
	for refusals := 1; ; refusals++ {
		err := retryWhileDown(ctx, longRetry, s.probe, try)
		if isTransient(err) && ctx.Err() == nil && fallback != nil {
			err = fallback(ctx)
		}
		if !isTransient(err) || ctx.Err() != nil || refusals >= maxRefusals && (isClosed(s.ending) || s.retiring.Load()) {
			return err
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// signal fills a channel of capacity one, without blocking.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
