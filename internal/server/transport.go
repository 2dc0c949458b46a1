package server

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

// answerKey is the key of the *Error in which a request's context takes the server's true answer.
type answerKey struct{}

// transport hides from runner-go's client the answers after which it would
// sleep for 10 s, deaf to its context: a 204, a gateway's error, and none at all.
type transport struct {
	next     http.RoundTripper
	log      *logrus.Entry
	settings config.RPC
}

func newTransport(settings config.RPC, log *logrus.Entry) transport {
	next := http.DefaultTransport.(*http.Transport).Clone()
	next.MaxIdleConnsPerHost = 100
	next.TLSClientConfig = &tls.Config{InsecureSkipVerify: settings.SkipVerify}
	return transport{next: next, log: log, settings: settings}
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	answer := request.Context().Value(answerKey{}).(*Error)
	response, err := t.next.RoundTrip(request)
	if err != nil {
		answer.Words = err.Error()
		response = &http.Response{Body: http.NoBody, Header: http.Header{}, Request: request}
	}
	answer.Status = response.StatusCode
	if t.settings.Dump || t.settings.DumpBody {
		t.dump(request, response)
	}
	// A redirect is hidden too, so that the secret is sent to no other address.
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusConflict {
		response.StatusCode = http.StatusInternalServerError
	}
	return response, nil
}

// dump leaves out the headers and a stage's details, which hold secrets.
func (t transport) dump(request *http.Request, response *http.Response) {
	entry := t.log.WithField("status", response.StatusCode)
	if t.settings.DumpBody && request.Method != http.MethodGet {
		var sent, got []byte
		if request.GetBody != nil {
			if body, err := request.GetBody(); err == nil {
				sent, _ = io.ReadAll(body) // it is in memory
			}
		}
		got, _ = io.ReadAll(response.Body) // the client fails on an answer that is cut short
		_ = response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(got))
		entry = entry.WithFields(logrus.Fields{"request": strings.TrimSpace(string(sent)), "response": strings.TrimSpace(string(got))})
	}
	entry.Infof("%s %s", request.Method, request.URL.Path)
}
