package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

const (
	// firstStagger is the time between two watches' starts, until one has shown how long they last.
	firstStagger = 600 * time.Millisecond
	// watchSetupTime is the time that a new watch is given to reach the server.
	watchSetupTime = 200 * time.Millisecond
	// limitJitter is how far apart the lengths of watches may be that end at the same time limit.
	limitJitter = time.Second
	// cancelDelay is the time that a cancellation is given to reach the stage. The server tells the watchers first, and then the Git host.
	cancelDelay = 10 * time.Second
)

// watcher listens for the cancellation of a build. The server tells only those who
// watch at that moment, so two watches are open, begun at different times. A time
// limit, the server's or a proxy's, ends them in turn and at the same age, and
// nothing is missed. A restart ends both at once. After such a gap the watcher checks that the stage is still alive.
type watcher struct {
	stage *remoteStage
	// replay sends the live logs again.
	replay func()
	ends   chan watchEnd
	// open has the times at which the open watches began, oldest first.
	open []time.Time
	// limit is the age at which watches end here, or 0 while that is unknown.
	limit time.Duration
	// checks is signalled to check that the stage is still alive. wasDown means that the live logs must be sent again too.
	checks  chan struct{}
	wasDown atomic.Bool
}

type watchEnd struct {
	pollEnd
	began time.Time
}

func newWatcher(stage *remoteStage, replay func()) *watcher {
	return &watcher{stage: stage, replay: replay, ends: make(chan watchEnd), checks: make(chan struct{}, 1)}
}

func (w *watcher) run(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go w.catchUp(ctx)
	fresh := retry.Backoff(100*time.Millisecond, time.Second)
	pauses := fresh
	var settled <-chan time.Time
	afterGap := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.nextStart():
			w.start(ctx)
			if afterGap {
				afterGap, settled = false, time.After(watchSetupTime)
			}
		case <-settled:
			pauses = fresh
			signal(w.checks)
			w.checkAgainLater()
		case end := <-w.ends:
			if end.err == nil {
				w.stage.stop(failure.Cancellation())
				return
			}
			gap := w.noteEnd(end)
			if gap {
				afterGap, settled, w.limit = true, nil, 0
			}
			if end.length < minPoll {
				retry.Sleep(ctx, pauses.Step())
			}
		}
	}
}

// noteEnd learns from a watch's end, and reports whether a cancellation may have been missed.
func (w *watcher) noteEnd(end watchEnd) (gap bool) {
	i := slices.Index(w.open, end.began)
	w.open = slices.Delete(w.open, i, i+1)
	covered := len(w.open) > 0 && time.Since(w.open[0]) >= watchSetupTime
	usualAge := w.limit == 0 || (end.length-w.limit).Abs() <= limitJitter
	switch {
	case isEmptyPoll(end.err):
		w.limit = end.length
		return !covered
	case end.mayBeProxy() && usualAge && covered:
		w.limit = end.length
		return false
	}
	w.wasDown.Store(true)
	return true
}

func (w *watcher) start(ctx context.Context) {
	began := time.Now()
	w.open = append(w.open, began)
	go w.watch(ctx, began)
}

// nextStart gives the time for another watch, or nil while two are open.
func (w *watcher) nextStart() <-chan time.Time {
	switch {
	case len(w.open) == 0:
		return time.After(0)
	case len(w.open) > 1:
		return nil
	case w.limit == 0:
		return time.After(firstStagger - time.Since(w.open[0]))
	}
	return time.After(w.limit/3 - time.Since(w.open[0]))
}

func (w *watcher) watch(ctx context.Context, began time.Time) {
	end := w.stage.rpc.longPoll(ctx, request{method: http.MethodPost, path: fmt.Sprintf("/rpc/v2/build/%d/watch", w.stage.buildID)})
	select {
	case w.ends <- watchEnd{pollEnd: end, began: began}:
	case <-ctx.Done():
		return
	}
	// A proxy whose server hangs also ends the watches in turn.
	if end.mayBeProxy() && w.stage.rpc.ping(ctx) != nil {
		w.wasDown.Store(true)
		signal(w.checks)
	}
}

// catchUp learns what happened during each gap. A server that was down has also lost the live logs.
func (w *watcher) catchUp(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.checks:
		}
		// The live logs wait for the server, but not for the stage's Lease.
		_ = w.stage.tryBriefly(ctx, w.stage.probe)
		wasDown := w.wasDown.Swap(false)
		if wasDown {
			w.replay()
		}
		// If this fails, a missed cancellation shows as a conflict on the stage's last report.
		_ = retry.Do(ctx, retry.Backoff(5*time.Second, time.Minute), func(err error) bool { return isTransient(err) || isRefusedByGuard(err) }, w.check)
	}
}

// checkAgainLater finds a cancellation that no watch has heard, and that had not reached the stage at the first check.
func (w *watcher) checkAgainLater() { time.AfterFunc(cancelDelay, func() { signal(w.checks) }) }

func (w *watcher) check(ctx context.Context) error {
	if w.stage.isStopped() || isClosed(w.stage.ending) {
		return nil
	}
	err := w.stage.checkAlive(ctx, failure.EndedUnheard())
	if isStale(err) && !w.stage.isStopped() {
		_, err = w.stage.refresh(ctx) // the version was in doubt
	}
	return err
}
