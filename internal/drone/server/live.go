package server

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/logtail"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

const (
	// batchInterval and maxBatchBytes bound a live log's rate. The stored log does not depend on it.
	batchInterval = 100 * time.Millisecond
	maxBatchBytes = 256 << 10
	// maxLiveLines is how far a live log may lag. The server keeps no more of it.
	maxLiveLines = 5000
)

// liveLog sends a running step's lines. The server forgets them when it
// restarts, and whenever the step is reported as running.
type liveLog struct {
	stage  *remoteStage
	slots  slots
	stepID int64
	tail   *logtail.Tail
	// open reports the step as running, and gives whether the server took that.
	open func(context.Context) bool
	// wake is signalled when there may be something to send.
	wake chan struct{}
	// isOpen means that the server has the lines before next.
	isOpen atomic.Bool
	next   int
}

// replay has the log sent again from its start.
func (l *liveLog) replay() {
	l.isOpen.Store(false)
	signal(l.wake)
}

// stream keeps the live log up to date until the step has ended.
func (l *liveLog) stream(ctx context.Context, ended <-chan struct{}) {
	fresh := retry.Backoff(batchInterval, 10*time.Second)
	for pauses := fresh; !isClosed(ended) && ctx.Err() == nil; {
		var wake <-chan struct{}
		var alarm <-chan time.Time
		sent, ok := l.update(ctx)
		switch {
		case !ok:
			alarm = time.After(pauses.Step())
		case sent:
			alarm, pauses = time.After(batchInterval), fresh
		default:
			wake = l.wake
		}
		select {
		case <-wake:
		case <-alarm:
		case <-ended:
		case <-ctx.Done():
		}
	}
	if l.isOpen.Load() {
		l.send(ctx)
	}
}

func (l *liveLog) update(ctx context.Context) (sent, ok bool) {
	wasOpen := l.isOpen.Swap(true)
	if !wasOpen {
		l.next = 0
		opened := l.open(ctx)
		if !opened {
			l.isOpen.Store(false)
			return false, false
		}
	}
	return l.send(ctx)
}

func (l *liveLog) send(ctx context.Context) (sent, ok bool) {
	if l.next == l.tail.End() {
		return false, true
	}
	err := l.stage.writeInSlot(ctx, l.slots, func() (request, error) {
		lines, next := l.tail.From(max(l.next, l.tail.End()-maxLiveLines), maxBatchBytes)
		l.next = next
		return request{method: http.MethodPost, path: stepPath(l.stepID) + "/logs/batch", body: encodeLines(slices.Values(lines))}, nil
	})
	if err != nil {
		// Nobody knows how much of a failed batch arrived, so the whole log is sent again.
		l.isOpen.Store(false)
	}
	return err == nil, err == nil
}
