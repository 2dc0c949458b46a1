package engine

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// attachStreams are the connections to gated steps' standard input. Opening one
// takes longer than all the rest of a start, so it is done ahead of the step's turn.
type attachStreams struct {
	api     podAPI
	watcher *watcher
	spawn   spawner
	log     *logrus.Entry

	mu   sync.Mutex
	open map[int]*attachStream
}

// attachStream carries one start signal.
type attachStream struct {
	once sync.Once
	// text has the signal, or is closed without one.
	text chan string
}

func (s *attachStream) send(signal script.StartSignal) {
	// The first newline ends whatever a cut stream left behind.
	s.once.Do(func() { s.text <- "\n" + signal.String() + "\n" })
}

// to gives the step's stream, and begins to open it if nobody has.
func (a *attachStreams) to(step plan.Step, failed func(plan.Step)) *attachStream {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.open[step.Number] == nil {
		stream := &attachStream{text: make(chan string, 1)}
		a.open[step.Number] = stream
		a.spawn(func(ctx context.Context) { a.serve(ctx, step, stream, failed) })
	}
	return a.open[step.Number]
}

func (a *attachStreams) close(step plan.Step) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if stream := a.open[step.Number]; stream != nil {
		stream.once.Do(func() { close(stream.text) })
	}
}

// serve forgets a stream that ends, so that one which broke while it waited is opened anew at the step's turn.
func (a *attachStreams) serve(ctx context.Context, step plan.Step, stream *attachStream, failed func(plan.Step)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	now := a.watcher.until(ctx, 24*time.Hour, func(v view) bool { return v.fault != nil || v.started(step) })
	if now.own(step).Running == nil || ctx.Err() != nil {
		return
	}
	input, feed := io.Pipe()
	defer input.Close()
	go func() {
		defer feed.Close()
		select {
		case text := <-stream.text:
			_, _ = io.WriteString(feed, text) // attach reports a failure
		case <-ctx.Done():
		}
	}()
	err := a.attach(ctx, step, input)
	a.mu.Lock()
	delete(a.open, step.Number)
	a.mu.Unlock()
	if err != nil && ctx.Err() == nil {
		a.log.WithError(err).WithField("step", step.Name).Debug("cannot attach, so the step starts by annotation")
		a.api.note(kube.AttachPods, err)
		failed(step)
	}
}

func (a *attachStreams) attach(ctx context.Context, step plan.Step, input io.Reader) error {
	return a.api.client.Attach(ctx, a.api.namespace, a.api.name, step.Container, input)
}
