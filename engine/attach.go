package engine

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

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
	address := a.api.client.Core.RESTClient().Post().Namespace(a.api.namespace).Resource("pods").Name(a.api.name).
		SubResource("attach").VersionedParams(&corev1.PodAttachOptions{Container: step.Container, Stdin: true}, scheme.ParameterCodec).URL()
	last, watched := &lastAnswer{}, rest.CopyConfig(a.api.client.Config)
	watched.Wrap(func(next http.RoundTripper) http.RoundTripper { last.next = next; return last })
	webSocket, errWebSocket := remotecommand.NewWebSocketExecutor(a.api.client.Config, http.MethodGet, address.String())
	spdy, errSPDY := remotecommand.NewSPDYExecutor(watched, http.MethodPost, address)
	either, errEither := remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err := errors.Join(errWebSocket, errSPDY, errEither); err != nil {
		return err
	}
	err := either.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: input})
	if err != nil && last.status == http.StatusForbidden {
		return apierrors.NewForbidden(corev1.Resource("pods/attach"), a.api.name, err)
	}
	return err
}

// lastAnswer keeps the status of a refused upgrade, of which SPDY's error has only the text.
type lastAnswer struct {
	next   http.RoundTripper
	status int
}

func (a *lastAnswer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := a.next.RoundTrip(request)
	if err == nil {
		a.status = response.StatusCode
	}
	return response, err
}
