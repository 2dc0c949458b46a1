package engine

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/script"
)

// mostDoorsAhead bounds the connections that one step opens for those after it.
const mostDoorsAhead = 16

// doors are the connections to gated steps' standard input. Opening one takes
// longer than all the rest of a start, so it is done ahead of the step's turn.
type doors struct {
	mu     sync.Mutex
	byStep map[int]*door
}

// door carries one word.
type door struct {
	word   chan script.Word
	closed chan struct{}
	close  func()
}

func (d *door) say(word script.Word) {
	select {
	case d.word <- word:
	default:
	}
}

func (p *Pod) mayAttach() bool { return !p.engine.permissions.lacks(attachPods, p.plan.Pod.Namespace) }

func (p *Pod) openDoors(steps []plan.Step) {
	for _, step := range steps[:min(len(steps), mostDoorsAhead)] {
		p.door(step)
	}
}

// door gives the step's door, and begins to open it if nobody has.
func (p *Pod) door(step plan.Step) *door {
	p.doors.mu.Lock()
	defer p.doors.mu.Unlock()
	if existing := p.doors.byStep[step.Number]; existing != nil {
		return existing
	}
	made := &door{word: make(chan script.Word, 1), closed: make(chan struct{})}
	made.close = sync.OnceFunc(func() { close(made.closed) })
	if p.doors.byStep == nil {
		p.doors.byStep = map[int]*door{}
	}
	p.doors.byStep[step.Number] = made
	p.spawn(func(ctx context.Context) { p.serveDoor(ctx, step, made) })
	return made
}

func (d *doors) close(step plan.Step) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if existing := d.byStep[step.Number]; existing != nil {
		existing.close()
	}
}

// serveDoor attaches, and if that fails hurries the annotation. A door that
// broke while it waited is opened anew at the step's turn.
func (p *Pod) serveDoor(ctx context.Context, step plan.Step, d *door) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	now := p.until(ctx, 24*time.Hour, func(v view) bool { return v.fault != nil || v.started(step) })
	if now.own(step).Running == nil || ctx.Err() != nil {
		return
	}
	err := p.attach(ctx, step, &wordReader{door: d, ended: ctx.Done()})
	if ctx.Err() != nil {
		return
	}
	p.doors.mu.Lock()
	delete(p.doors.byStep, step.Number)
	p.doors.mu.Unlock()
	if err == nil {
		return
	}
	p.log.WithError(err).WithField("step", step.Name).Debug("cannot attach, so the step starts by annotation")
	p.engine.permissions.note(attachPods, now.Namespace, err)
	var open bool
	if p.want(func(w *wanted) { open = w.open[step.Number] }); open {
		p.expectFollowers(step)
		p.Save(0)
	}
}

func (p *Pod) attach(ctx context.Context, step plan.Step, input io.Reader) error {
	address := p.engine.core.RESTClient().Post().Namespace(p.plan.Pod.Namespace).Resource("pods").Name(p.plan.Pod.Name).
		SubResource("attach").VersionedParams(&corev1.PodAttachOptions{Container: step.Container, Stdin: true}, scheme.ParameterCodec).URL()
	webSocket, errWebSocket := remotecommand.NewWebSocketExecutor(p.engine.rest, http.MethodGet, address.String())
	var last lastAnswer
	spdy, errSPDY := remotecommand.NewSPDYExecutor(last.watching(p.engine.rest), http.MethodPost, address)
	if err := errors.Join(errWebSocket, errSPDY); err != nil {
		return err
	}
	either, err := remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err != nil {
		return err
	}
	err = either.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: input})
	if err != nil && last.status == http.StatusForbidden {
		return apierrors.NewForbidden(corev1.Resource("pods/attach"), p.plan.Pod.Name, err)
	}
	return err
}

// lastAnswer keeps the status of a refused upgrade, of which SPDY's error has only the words.
type lastAnswer struct {
	next   http.RoundTripper
	status int
}

func (a *lastAnswer) watching(access *rest.Config) *rest.Config {
	access = rest.CopyConfig(access)
	access.Wrap(func(next http.RoundTripper) http.RoundTripper {
		a.next = next
		return a
	})
	return access
}

func (a *lastAnswer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := a.next.RoundTrip(request)
	if err == nil {
		a.status = response.StatusCode
	}
	return response, err
}

// wordReader is an attach's input: nothing until the word, and then its end.
type wordReader struct {
	door  *door
	ended <-chan struct{}
	text  io.Reader
}

func (r *wordReader) Read(p []byte) (int, error) {
	if r.text == nil {
		select {
		case word := <-r.door.word:
			// The first newline ends whatever a cut attach left behind.
			r.text = strings.NewReader("\n" + word.String() + "\n")
		case <-r.door.closed:
			return 0, io.EOF
		case <-r.ended:
			return 0, io.EOF
		}
	}
	return r.text.Read(p)
}
