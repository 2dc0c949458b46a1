package server

import (
	"context"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/backoff"
)

const (
	// firstOverlap starts the next watch well before the server ends the last, at 30 s.
	firstOverlap = 20 * time.Second
	// watchSettles lets a new watch reach the server before the build's status is read.
	watchSettles = 200 * time.Millisecond
)

// watcher listens for the cancellation of a build. The server tells only those
// who watch at that moment, so its watches overlap, and after a gap it asks.
type watcher struct {
	*Report
	ends    chan watchEnd
	open    int
	overlap time.Duration
}

type watchEnd struct {
	err    error
	length time.Duration
}

func (r *Report) watch(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w := &watcher{Report: r, ends: make(chan watchEnd), overlap: firstOverlap}
	pause, wasAway := backoff.New(100*time.Millisecond, time.Second), false
	var gap <-chan time.Time
	for next := w.start(ctx); ; {
		select {
		case <-ctx.Done():
			return
		case <-next:
			next = w.start(ctx)
		case <-gap:
			pause.Reset()
			go w.catchUp(ctx, wasAway)
			wasAway = false
		case end := <-w.ends:
			if end.err == nil {
				r.markCancelled()
				return
			}
			if end.length > time.Second && end.length < firstOverlap*3/2 && !isReset(end.err) {
				w.overlap = max(end.length*2/3, time.Second) // a proxy ends them sooner
			}
			if w.open--; w.open > 0 {
				continue
			}
			if wasAway = wasAway || !ranOut(end.err); end.length < time.Second {
				pause.Wait(ctx)
			}
			next, gap = w.start(ctx), time.After(watchSettles)
		}
	}
}

func isReset(err error) bool { return answerOf(err).Status == 0 }

// start opens a watch, and gives the time for the next.
func (w *watcher) start(ctx context.Context) <-chan time.Time {
	w.open++
	go func() {
		began := time.Now()
		err := w.client.once(ctx, func(ctx context.Context) error {
			_, err := w.client.rpc.Watch(ctx, w.buildID)
			return err
		})
		select {
		case w.ends <- watchEnd{err, time.Since(began)}:
		case <-ctx.Done():
		}
	}()
	return time.After(w.overlap)
}

// catchUp learns what happened during a gap. A server that was away has also lost the live logs.
func (w *watcher) catchUp(ctx context.Context, wasAway bool) {
	if _, err := w.Refresh(ctx); err == nil && wasAway {
		for _, step := range w.allSteps() {
			step.replay()
		}
	}
}
