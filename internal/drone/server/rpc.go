package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
)

// requestTimeout outlasts a long poll, which the server ends after 30 s.
const requestTimeout = 60 * time.Second

// rpc makes single requests. It stands in for runner-go's client, which hides
// the status, sleeps for 10 s after a failure, and copies an upload several times.
type rpc struct {
	http     *http.Client
	settings config.RPC
	log      *logrus.Entry
	metrics  *metrics.Metrics
}

type request struct {
	method, path string
	// body is JSON, in pieces so that a large one is never copied.
	body net.Buffers
	// answer, if not nil, points to what the answer's JSON is read into.
	answer any
	// anonymous leaves the RPC secret out.
	anonymous bool
}

func newRPC(settings config.RPC, log *logrus.Entry, counters *metrics.Metrics) *rpc {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 100
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: settings.SkipVerify}
	// No redirect is followed, so that the secret goes to no other address.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &rpc{http: &http.Client{Transport: transport, CheckRedirect: stay}, settings: settings, log: log, metrics: counters}
}

// encode is for the protocol's own types, which cannot fail to encode.
func encode[T any](value T) net.Buffers {
	data, _ := json.Marshal(value)
	return net.Buffers{data}
}

// call makes a request, and counts its failure.
func (c *rpc) call(ctx context.Context, r request) error {
	err := c.send(ctx, r)
	c.count(err)
	return err
}

func (c *rpc) count(err error) {
	if answer, ok := errors.AsType[*Error](err); ok && !isEmptyPoll(err) && !isStale(err) && !isDuplicate(err) && !isRefusedText(err) {
		c.metrics.APIError("drone", answer.Status)
	}
}

func (c *rpc) ping(ctx context.Context) error {
	return c.call(ctx, request{method: http.MethodPost, path: "/rpc/v2/ping"})
}

// send fails with an *Error, or with the cause of the end of ctx.
func (c *rpc) send(ctx context.Context, r request) error {
	server := c.settings.Proto + "://" + c.settings.Host
	status, answer, err := c.exchange(ctx, server, r)
	if c.settings.Dump || c.settings.DumpBody {
		c.dump(r, status, answer)
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return &Error{Message: err.Error(), server: server}
	case status != http.StatusOK:
		return &Error{Status: status, Message: cmp.Or(brief(string(answer)), http.StatusText(status)), server: server}
	case r.answer == nil:
		return nil
	}
	if err := json.Unmarshal(answer, r.answer); err != nil {
		return &Error{Message: "its answer cannot be read: " + err.Error(), server: server}
	}
	return nil
}

func (c *rpc) exchange(ctx context.Context, server string, r request) (status int, answer []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, r.method, server+r.path, nil)
	if err != nil {
		return 0, nil, err
	}
	if !r.anonymous {
		out.Header.Set("X-Drone-Token", c.settings.Secret)
	}
	for _, piece := range r.body {
		out.ContentLength += int64(len(piece))
	}
	if out.ContentLength > 0 {
		open := func() io.ReadCloser { return io.NopCloser(new(slices.Clone(r.body))) }
		out.Body, out.GetBody = open(), func() (io.ReadCloser, error) { return open(), nil }
	}
	response, err := c.http.Do(out)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// dump leaves out the headers and a stage's details, which hold secrets.
func (c *rpc) dump(r request, status int, answer []byte) {
	entry := c.log.WithField("status", status)
	if c.settings.DumpBody && r.method != http.MethodGet {
		entry = entry.WithFields(logrus.Fields{"request": string(bytes.TrimSpace(bytes.Join(r.body, nil))), "response": string(bytes.TrimSpace(answer))})
	}
	entry.Infof("%s %s", r.method, r.path)
}
