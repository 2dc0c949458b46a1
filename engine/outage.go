package engine

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// An API server answers before it has read the Roles, and refuses everyone
// until it has. Only the outage just before tells that from a real refusal.
const rolesReadWithin = 30 * time.Second

var errStarting = errors.New("the API server has just come back, and does not grant the runner's permissions yet")

// outages remembers when the API server was last away.
type outages struct{ last atomic.Pointer[time.Time] }

func (o *outages) recent() bool {
	if o == nil {
		return false
	}
	last := o.last.Load()
	return last != nil && time.Since(*last) < rolesReadWithin
}

// guard notes outages, and turns a refusal soon after one into an error that passes.
func (o *outages) guard(next http.RoundTripper) http.RoundTripper { return outageGuard{o, next} }

type outageGuard struct {
	*outages
	next http.RoundTripper
}

func (g outageGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.next.RoundTrip(request)
	switch {
	case err != nil && request.Context().Err() != nil:
	case err != nil, response.StatusCode == http.StatusBadGateway, response.StatusCode == http.StatusServiceUnavailable:
		g.last.Store(new(time.Now()))
	case g.recent() && refusesTheRunner(response):
		_ = response.Body.Close() // only read
		return nil, errStarting
	}
	return response, err
}

// refusesTheRunner tells a lack of permission from a quota's or a policy's refusal of the object.
func refusesTheRunner(response *http.Response) bool {
	if response.StatusCode != http.StatusForbidden {
		return response.StatusCode == http.StatusUnauthorized
	}
	body, _ := io.ReadAll(response.Body) // the caller finds a cut answer unreadable
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(" cannot ")) && bytes.Contains(body, []byte(" in API group "))
}
