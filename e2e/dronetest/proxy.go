package dronetest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drone/drone-go/drone"
)

// proxy stands between runners and a backend, runs the hooks and keeps a record.
type proxy struct {
	upstream   atomic.Pointer[string]
	transport  *http.Transport
	pollLength time.Duration
	pollStatus int

	mu    sync.Mutex
	hooks map[moment][]Hook
	calls map[Kind][]Call
	live  map[int64][]Line
}

type moment struct {
	kind  Kind
	after bool
}

func newProxy(network network, options Options) *proxy {
	return &proxy{
		// With no idle connections, none is stale after a restart or outlives the test.
		transport:  &http.Transport{DisableKeepAlives: true, DialContext: network.dial},
		pollLength: options.PollLength,
		pollStatus: options.PollStatus,
		hooks:      map[moment][]Hook{},
		calls:      map[Kind][]Call{},
		live:       map[int64][]Line{},
	}
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	call := readCall(r, body)
	index := p.noteCall(call)
	p.runHooks(moment{}, &call)
	p.runHooks(moment{kind: call.Kind}, &call)
	var answer []byte
	if call.Status == 0 {
		call.Status, answer, err = p.forward(r, call.Kind, body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
	}
	p.noteAnswer(index, call, body)
	p.runHooks(moment{kind: call.Kind, after: true}, &call)
	w.WriteHeader(call.Status)
	w.Write(answer)
}

func (p *proxy) forward(r *http.Request, kind Kind, body []byte) (status int, answer []byte, err error) {
	ctx := r.Context()
	if kind != Poll && kind != Watch {
		ctx = context.WithoutCancel(ctx)
	} else if p.pollLength > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.pollLength)
		defer cancel()
	}
	status, answer, err = p.send(ctx, r, body)
	switch {
	case err == nil || p.pollStatus == Cut:
		return status, answer, err
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return cmp.Or(p.pollStatus, http.StatusNoContent), nil, nil
	case p.pollStatus != 0:
		return http.StatusBadGateway, nil, nil
	}
	return 0, nil, err
}

func (p *proxy) send(ctx context.Context, r *http.Request, body []byte) (int, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, "http://"+*p.upstream.Load()+r.URL.RequestURI(), bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set(tokenHeader, r.Header.Get(tokenHeader))
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

func (p *proxy) addHook(when moment, hook Hook) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hooks[when] = append(p.hooks[when], hook)
}

func (p *proxy) runHooks(when moment, call *Call) {
	p.mu.Lock()
	hooks := p.hooks[when]
	p.mu.Unlock()
	for _, hook := range hooks {
		hook(call)
	}
	if call.dropped {
		panic(http.ErrAbortHandler)
	}
}

func (p *proxy) noteCall(call Call) (index int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls[call.Kind] = append(p.calls[call.Kind], call)
	return len(p.calls[call.Kind]) - 1
}

func (p *proxy) noteAnswer(index int, call Call, body []byte) {
	var lines []drone.Line
	if call.Kind == Batch && call.Status == http.StatusOK {
		_ = json.Unmarshal(body, &lines) // the server has read it
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls[call.Kind][index] = call
	for _, line := range lines {
		p.live[call.ID] = append(p.live[call.ID], Line{Number: line.Number, Text: strings.TrimSuffix(line.Message, "\n"), At: call.At})
	}
}

func (p *proxy) history(kind Kind) []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls[kind])
}

func (p *proxy) liveLines(step int64) []Line {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.live[step])
}
