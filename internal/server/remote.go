package server

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
)

// remoteStage is one stage on the server: what the runner knows of it, and the way to change it.
type remoteStage struct {
	rpc         *rpc
	id, buildID int64

	cancelled     chan struct{}
	markCancelled func()
	// ending is closed once the stage has its result, which then waits for the steps' reports.
	ending     chan struct{}
	warnOfWait sync.Once
	// retiring means that a new attempt waits for the steps' reports, and earlierSteps counts those of the attempts before.
	retiring     atomic.Bool
	earlierSteps atomic.Int64

	mu          sync.Mutex
	log         *logrus.Entry
	guard       func(context.Context) error
	known       stageView
	endingSince time.Time
}

// stageView is what the server last said of a stage. Until its details are read, it has only the version.
type stageView struct {
	version             int64
	status, buildStatus string
	// buildPath is the build in the server's public API.
	buildPath string
	public    bool
}

func newRemoteStage(rpc *rpc, stage drone.Stage, log *logrus.Entry) *remoteStage {
	s := &remoteStage{
		rpc: rpc, id: stage.ID, buildID: stage.BuildID, log: log, known: stageView{version: stage.Version},
		cancelled: make(chan struct{}), ending: make(chan struct{}),
	}
	s.markCancelled = sync.OnceFunc(func() { close(s.cancelled) })
	return s
}

func (s *remoteStage) view() stageView {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.known
}

func (s *remoteStage) learnVersion(version int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known.version = max(s.known.version, version)
}

func (s *remoteStage) refresh(ctx context.Context) (intake.Job, error) {
	job, err := s.rpc.detail(ctx, s.id, s.probe)
	if err != nil {
		return job, err
	}
	// A stage that was cancelled just before it was accepted is pending again. Only its build tells.
	// This comes before the version, so that no report can have that without knowing of a cancellation.
	if IsOver(job.Stage.Status) || IsOver(job.Build.Status) {
		s.markCancelled()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if job.Stage.Version >= s.known.version || s.known.status == "" {
		s.known = stageView{
			version: max(job.Stage.Version, s.known.version), status: job.Stage.Status, buildStatus: job.Build.Status,
			buildPath: buildPath(job.Repo, job.Build), public: job.Repo.Visibility == "public",
		}
	}
	return job, nil
}

func (s *remoteStage) isCancelled() bool { return isClosed(s.cancelled) }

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
	return s.noteFailure(s.rpc.call(ctx, r))
}

// noteFailure logs, once, that failures keep the stage's result from the server. It returns err.
func (s *remoteStage) noteFailure(err error) error {
	s.mu.Lock()
	overdue := !s.endingSince.IsZero() && time.Since(s.endingSince) > shortPatience
	s.mu.Unlock()
	if overdue && isTransient(err) {
		s.warnOfWait.Do(func() { s.logger().WithError(err).Error("cannot report the stage's result; trying again") })
	}
	return err
}

// update reports the stage once, with the steps that it carries.
func (s *remoteStage) update(ctx context.Context, stage drone.Stage) (confirmed drone.Stage, err error) {
	err = s.write(ctx, request{method: http.MethodPut, path: stagePath(s.id), body: encode(stage), answer: &confirmed})
	if err == nil {
		s.learnVersion(confirmed.Version)
	}
	return confirmed, err
}

// probe shows whether the server can write to its database, which a ping does not.
// It reports a version that no stage has, so a healthy server changes nothing and answers 409.
func (s *remoteStage) probe(ctx context.Context) error {
	stale := drone.Stage{ID: s.id, BuildID: s.buildID, Status: drone.StatusRunning, Version: -1}
	return s.noteFailure(s.rpc.call(ctx, request{method: http.MethodPut, path: stagePath(s.id), body: encode(stale)}))
}

// tryBriefly repeats a request while the server is down, and for a moment if only that request fails.
func (s *remoteStage) tryBriefly(ctx context.Context, try func(context.Context) error) error {
	return retryWhileDown(ctx, shortPatience, s.probe, try)
}

// mostRefusals is for how many times longPatience one request may keep the stage's result from a healthy server.
const mostRefusals = 2

// deliver repeats a request for as long as the stage lives. Each time that a
// healthy server has refused it for longPatience, fallback is tried, if there is one.
func (s *remoteStage) deliver(ctx context.Context, try, fallback func(context.Context) error) error {
	for refusals := 1; ; refusals++ {
		err := retryWhileDown(ctx, longPatience, s.probe, try)
		if isTransient(err) && ctx.Err() == nil && fallback != nil {
			err = fallback(ctx)
		}
		if !isTransient(err) || ctx.Err() != nil || refusals >= mostRefusals && (isClosed(s.ending) || s.retiring.Load()) {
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
