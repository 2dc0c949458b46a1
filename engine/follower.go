package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/kubelog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const (
	// logPatience covers a new node, which refuses log requests until its certificate is signed.
	logPatience = 2 * time.Minute
	// complaintPatience covers a rotation that the kubelet has to undo.
	complaintPatience = 3 * time.Second
	// followLingers is how long a followed log may be silent after its container has ended.
	followLingers = 100 * time.Millisecond
	// longFollowLingers takes its place once a request has brought longLog bytes. The kubelet
	// may then be behind, in a file that it has rotated away and no new request can read.
	longFollowLingers = 3 * time.Second
	longLog           = 256 << 10
	// lastReadLingers is how long the last read may be silent when the stage is in a hurry.
	lastReadLingers = 2 * time.Second
	// lastReadLimit bounds the last read of a container that has ended, and runningReadLimit
	// that of one which still runs, and may print faster than the kubelet reads.
	lastReadLimit    = time.Minute
	runningReadLimit = 3 * time.Second
)

// follower copies a container's log. The end of a followed log proves
// nothing, so it asks again until a plain read, begun after the container's
// end, has succeeded.
type follower struct {
	api     podAPI
	watcher *watcher
	events  *eventLog
	step    plan.Step
	log     Log
	copier  *kubelog.Copier
	backlog *backlog
	// hurry is closed to ask for one last read, whatever the container does.
	hurry  chan struct{}
	cancel context.CancelFunc
	done   chan struct{}
}

func (p *Pod) follow(step plan.Step, out io.Writer, log Log, backlog *backlog) *follower {
	f := &follower{
		api: p.api, watcher: p.watcher, events: p.events, step: step, log: log, backlog: backlog,
		copier: kubelog.NewCopier(out, log.Note), hurry: make(chan struct{}), done: make(chan struct{}),
	}
	// The follower outlives a cancelled step by its last read.
	ctx, cancel := context.WithCancel(context.Background())
	f.cancel = cancel
	go func() {
		defer close(f.done)
		defer failure.Recover(p.log, p.watcher.fail)
		f.run(ctx)
	}()
	return f
}

// finish reads what the kubelet still has, and stops.
func (f *follower) finish() {
	close(f.hurry)
	limit := runningReadLimit
	if f.watcher.view().ended(f.step) {
		limit = lastReadLimit
	}
	select {
	case <-f.done:
	case <-time.After(limit):
		f.stop()
		f.noteLostEnd(errTooLong)
	}
}

func (f *follower) noteLostEnd(why error) {
	f.log.Note(fmt.Sprintf("gap: the end of this log may be missing, as it could not be read: %v", kube.WithoutURL(why)))
}

func (f *follower) stop() {
	f.cancel()
	<-f.done
}

func (f *follower) hurried() bool {
	select {
	case <-f.hurry:
		return true
	default:
		return false
	}
}

func (f *follower) run(ctx context.Context) {
	pause, waits := kube.Backoff(), newWaitLog(f.log)
	var anyTime, afterEnd streak
	var atEnd view
	for {
		now, hurried := f.watcher.view(), f.hurried()
		ended := now.ended(f.step)
		if ended && atEnd.Pod.Pod == nil {
			atEnd = now
		}
		progressed, err := f.read(ctx, !ended && !hurried)
		failing := err != nil && !progressed
		failedFor, failedAfterEnd := anyTime.lasted(failing), afterEnd.lasted(failing && ended)
		switch {
		case ctx.Err() != nil, hurried && err == nil:
			return
		case ended && err == nil:
			f.copier.End()
			f.findHiddenEviction(ctx, atEnd, nil)
			return
		case hurried && logIsGone(err) && failedFor < quietWait:
			return // with its pod, and the followed log had all there was
		case hurried:
			f.noteLostEnd(err)
			return
		case ended && failedAfterEnd >= patienceWith(err):
			f.noteLostEnd(err)
			f.findHiddenEviction(ctx, atEnd, err)
			return
		case failedFor > quietWait && waits.last == "":
			waits.say(fmt.Sprintf("waiting for this step's log, which cannot be read now: %v", kube.WithoutURL(err)))
		case progressed:
			pause = kube.Backoff()
		}
		f.pause(ctx, now, err == nil, pause.Step())
	}
}

// streak measures for how long something has been so without a break.
type streak struct{ since time.Time }

func (s *streak) lasted(so bool) time.Duration {
	if !so {
		s.since = time.Time{}
		return 0
	}
	if s.since.IsZero() {
		s.since = time.Now()
	}
	return time.Since(s.since)
}

// pause waits before the next request. A clean end usually means that the
// container has ended, which the status is about to say.
func (f *follower) pause(ctx context.Context, now view, cleanEnd bool, pause time.Duration) {
	var changed <-chan struct{}
	if cleanEnd {
		changed, pause = now.changed, max(pause, time.Second)
	}
	select {
	case <-changed:
	case <-time.After(pause):
	case <-f.hurry:
	case <-ctx.Done():
	}
}

func logIsGone(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) || errors.Is(err, kubelog.ErrRemoved)
}

// patienceWith is how long to keep asking for the log of a container that has ended.
func patienceWith(err error) time.Duration {
	switch {
	case logIsGone(err):
		return 0
	case errors.Is(err, kubelog.ErrComplaint):
		return complaintPatience
	}
	return logPatience
}

var (
	errSilent  = errors.New("the node did not answer")
	errTooLong = errors.New("the stage cannot wait for the rest")
)

// read makes one request, and reports whether it brought anything new.
func (f *follower) read(ctx context.Context, follow bool) (progressed bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var guard sync.WaitGroup
	defer guard.Wait()
	defer cancel(nil)
	source := &activeReader{}
	guard.Go(func() { f.endSilence(ctx, cancel, source, follow) })

	options := &corev1.PodLogOptions{Container: f.step.Container, Follow: follow, Timestamps: true, Previous: f.watcher.view().replaced(f.step)}
	if since := f.copier.Since(); !since.IsZero() {
		options.SinceTime = &metav1.Time{Time: since}
	}
	stream, err := f.api.pods().GetLogs(f.api.name, options).MaxRetries(0).Stream(ctx)
	if err == nil {
		defer stream.Close()
		source.Reader = f.backlog.watch(stream, f.copier)
		progressed, err = f.copier.Copy(source)
	}
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		if follow {
			return progressed, nil
		}
		return progressed, errSilent
	}
	return progressed, err
}

// endSilence cancels a request that has stopped bringing bytes when no more
// are to be waited for. One that still brings them is left alone, because it
// may be reading a file that the kubelet has since rotated away. Only the
// followed log of a container that runs on is cut regardless, as it has no end.
func (f *follower) endSilence(ctx context.Context, cancel context.CancelCauseFunc, source *activeReader, follow bool) {
	hurry, brought := f.hurry, int64(-1)
	var alarm <-chan time.Time
	for {
		now, limit := f.watcher.view(), time.Duration(0)
		switch over := hurry == nil || now.ended(f.step); {
		case follow && now.ended(f.step) && source.bytes.Load() >= longLog:
			limit = longFollowLingers
		case follow && over:
			limit = followLingers
		case hurry == nil:
			limit = lastReadLingers
		case !follow:
			limit = 2 * kube.RequestTimeout
		}
		if alarm == nil && limit > 0 {
			alarm, brought = time.After(limit), source.bytes.Load()
		}
		select {
		case <-ctx.Done():
			return
		case <-now.changed:
		case <-hurry:
			hurry, alarm = nil, nil
		case <-alarm:
			alarm = nil
			if source.bytes.Load() == brought || follow && !now.ended(f.step) {
				cancel(errSilent)
			}
		}
	}
}

// activeReader counts the bytes that it has read.
type activeReader struct {
	io.Reader
	bytes atomic.Int64
}

func (a *activeReader) Read(p []byte) (int, error) {
	n, err := a.Reader.Read(p)
	a.bytes.Add(int64(n))
	return n, err
}
