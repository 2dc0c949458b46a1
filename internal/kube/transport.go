package kube

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
)

// An API server answers before it has read the Roles, and refuses everyone
// until it has. Only the outage just before tells that from a real refusal.
const rolesReadWithin = 30 * time.Second

var errStarting = errors.New("the API server has just come back, and does not grant the runner's permissions yet")

// lastOutage is when the API server was last away.
type lastOutage struct{ at atomic.Pointer[time.Time] }

func (o *lastOutage) isRecent() bool {
	at := o.at.Load()
	return at != nil && time.Since(*at) < rolesReadWithin
}

// transport counts failed requests, and turns a refusal soon after an outage into a transient error.
type transport struct {
	next    http.RoundTripper
	outage  *lastOutage
	metrics *metrics.Metrics
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		if request.Context().Err() == nil {
			t.outage.at.Store(new(time.Now()))
		}
		if !errors.Is(request.Context().Err(), context.Canceled) {
			t.metrics.APIError("kubernetes", 0)
		}
		return nil, err
	}
	// A conflict or a missing object is part of normal work.
	status := response.StatusCode
	if status > http.StatusBadRequest && status != http.StatusNotFound && status != http.StatusConflict {
		t.metrics.APIError("kubernetes", status)
	}
	if status == http.StatusBadGateway || status == http.StatusServiceUnavailable {
		t.outage.at.Store(new(time.Now()))
	}
	if !t.outage.isRecent() || status != http.StatusUnauthorized && status != http.StatusForbidden {
		return response, nil
	}
	body, _ := io.ReadAll(response.Body) // the caller finds a cut answer unreadable
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	// A quota or a policy that refuses the object says so in other words.
	if status == http.StatusUnauthorized || bytes.Contains(body, []byte(" cannot ")) && bytes.Contains(body, []byte(" in API group ")) {
		return nil, errStarting
	}
	return response, nil
}
