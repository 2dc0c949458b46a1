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

	"github.com/dronerunnerkube/drone-runner-kube/internal/kubelog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/script"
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

// logReader copies a container's log. The end of a followed log proves
// nothing, so it asks again until a plain read, begun after the container's
// end, has succeeded.
type logReader struct {
	pod    *Pod
	step   plan.Step
	log    Log
	copier *kubelog.Copier
	// hurry is closed to ask for one last read, whatever the container does.
	hurry  chan struct{}
	cancel context.CancelFunc
	done   chan struct{}
}

func (p *Pod) readLog(step plan.Step, out io.Writer, log Log) *logReader {
	// The reader outlives a cancelled step by its last read.
	ctx, cancel := context.WithCancel(context.Background())
	r := &logReader{pod: p, step: step, log: log, hurry: make(chan struct{}), cancel: cancel, done: make(chan struct{})}
	r.copier = kubelog.NewCopier(out, log.Note)
	go func() {
		defer close(r.done)
		r.run(ctx)
	}()
	return r
}

// finish reads what the kubelet still has, and stops.
func (r *logReader) finish() {
	close(r.hurry)
	limit := runningReadLimit
	if r.ended(r.pod.look()) {
		limit = lastReadLimit
	}
	select {
	case <-r.done:
	case <-time.After(limit):
		r.stop()
		r.noteLostEnd(errTooLong)
	}
}

func (r *logReader) ended(now view) bool { return now.own(r.step).Terminated != nil }

func (r *logReader) noteLostEnd(why error) {
	r.log.Note(fmt.Sprintf("gap: the end of this log may be missing, as it could not be read: %v", withoutURL(why)))
}

func (r *logReader) stop() {
	r.cancel()
	<-r.done
}

func (r *logReader) hurried() bool {
	select {
	case <-r.hurry:
		return true
	default:
		return false
	}
}

func (r *logReader) run(ctx context.Context) {
	pause, waits := newBackoff(), newWaitLog(r.log)
	var anyTime, afterEnd spell
	var atEnd view
	for {
		now, hurried := r.pod.look(), r.hurried()
		ended := r.ended(now)
		if ended && atEnd.Pod.Pod == nil {
			atEnd = now
		}
		progressed, err := r.read(ctx, !ended && !hurried)
		failing := err != nil && !progressed
		failedFor, failedAfterEnd := anyTime.lasted(failing), afterEnd.lasted(failing && ended)
		switch {
		case ctx.Err() != nil, hurried && err == nil:
			return
		case ended && err == nil:
			r.copier.End()
			r.unmaskEviction(ctx, atEnd, nil)
			return
		case hurried && logIsGone(err) && failedFor < quietWait:
			return // with its pod, and the followed log had all there was
		case hurried:
			r.noteLostEnd(err)
			return
		case ended && failedAfterEnd >= patienceWith(err):
			r.noteLostEnd(err)
			r.unmaskEviction(ctx, atEnd, err)
			return
		case failedFor > quietWait && waits.last == "":
			waits.say(fmt.Sprintf("waiting for this step's log, which cannot be read now: %v", withoutURL(err)))
		case progressed:
			pause.Reset()
		}
		r.rest(ctx, now, err == nil, pause.Next())
	}
}

// spell measures for how long something has been so without a break.
type spell struct{ since time.Time }

func (s *spell) lasted(so bool) time.Duration {
	if !so {
		s.since = time.Time{}
		return 0
	}
	if s.since.IsZero() {
		s.since = time.Now()
	}
	return time.Since(s.since)
}

// rest waits before the next request. A clean end usually means that the
// container has ended, which the status is about to say.
func (r *logReader) rest(ctx context.Context, now view, cleanEnd bool, pause time.Duration) {
	var changed <-chan struct{}
	if cleanEnd {
		changed, pause = now.changed, max(pause, time.Second)
	}
	select {
	case <-changed:
	case <-time.After(pause):
	case <-r.hurry:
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
func (r *logReader) read(ctx context.Context, follow bool) (progressed bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var guard sync.WaitGroup
	defer guard.Wait()
	defer cancel(nil)
	source := &activeReader{}
	guard.Go(func() { r.endSilence(ctx, cancel, source, follow) })

	options := &corev1.PodLogOptions{Container: r.step.Container, Follow: follow, Timestamps: true}
	if since := r.copier.Since(); !since.IsZero() {
		options.SinceTime = &metav1.Time{Time: since}
	}
	stream, err := r.pod.engine.core.Pods(r.pod.plan.Pod.Namespace).GetLogs(r.pod.plan.Pod.Name, options).MaxRetries(0).Stream(ctx)
	if err == nil {
		defer stream.Close()
		source.Reader = stream
		progressed, err = r.copier.Copy(source)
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
func (r *logReader) endSilence(ctx context.Context, cancel context.CancelCauseFunc, source *activeReader, follow bool) {
	hurry, brought := r.hurry, int64(-1)
	var alarm <-chan time.Time
	for {
		now, limit := r.pod.look(), time.Duration(0)
		switch over := hurry == nil || r.ended(now); {
		case follow && r.ended(now) && source.bytes.Load() >= longLog:
			limit = longFollowLingers
		case follow && over:
			limit = followLingers
		case hurry == nil:
			limit = lastReadLingers
		case !follow:
			limit = 2 * requestTimeout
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
			if alarm = nil; source.bytes.Load() == brought || follow && !r.ended(now) {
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

// hasBegun reports whether a step's log shows that it has passed its gate.
func (p *Pod) hasBegun(ctx context.Context, step plan.Step) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var head []byte
	err := persist(ctx, passing, func(ctx context.Context) (err error) {
		options := &corev1.PodLogOptions{Container: step.Container, LimitBytes: new(int64(script.LongestPreamble))}
		head, err = p.engine.core.Pods(p.plan.Pod.Namespace).GetLogs(p.plan.Pod.Name, options).Do(ctx).Raw()
		return err
	})
	return err == nil && script.HasBegun(head, step.Token)
}
