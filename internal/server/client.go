// Package server is the Drone server's side of a stage: polling, reports, logs
// and cancellation. It talks to that server, and to nothing else.
package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/client"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/backoff"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/metrics"
)

const (
	// requestTimeout outlasts a long poll, which the server ends after 30 s.
	requestTimeout = 60 * time.Second
	// triesOnError bounds the tries of a request that the server answers with a fault of its own.
	triesOnError = 4
)

// Client is a connection to the Drone server, shared by all stages.
type Client struct {
	rpc     *client.HTTPClient
	machine string
	labels  map[string]string
	metrics *metrics.Metrics
}

// New sends no request. Metrics may be nil.
func New(settings *config.Config, log *logrus.Entry, counters *metrics.Metrics) *Client {
	rpc := client.New(settings.RPC.Proto+"://"+settings.RPC.Host, settings.RPC.Secret, settings.RPC.SkipVerify)
	rpc.Client = &http.Client{Transport: newTransport(settings.RPC, log)}
	return &Client{rpc: rpc, machine: settings.Runner.Name, labels: settings.Runner.Labels, metrics: counters}
}

// Error is a request that did not succeed.
type Error struct {
	// Status is 0 if no answer came.
	Status int
	Words  string
	server string
}

func (e *Error) Error() string {
	switch e.Status {
	case 0:
		return fmt.Sprintf("cannot reach the Drone server at %s: %s. Check DRONE_RPC_PROTO and DRONE_RPC_HOST", e.server, e.Words)
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Sprintf("the Drone server at %s refuses this runner (%d). Give DRONE_RPC_SECRET the value that it has on the server", e.server, e.Status)
	}
	if e.Status >= http.StatusMultipleChoices && e.Status <= http.StatusNotFound && e.Status != http.StatusBadRequest {
		return fmt.Sprintf("%s does not answer as a Drone server does (%d). Check DRONE_RPC_PROTO and DRONE_RPC_HOST", e.server, e.Status)
	}
	return fmt.Sprintf("the Drone server answered %d: %s", e.Status, e.Words)
}

func answerOf(err error) *Error {
	if answer, ok := errors.AsType[*Error](err); ok {
		return answer
	}
	return &Error{Status: -1}
}

// isAway reports whether the server is down, or the proxy before it has nowhere to send.
func isAway(err error) bool {
	status := answerOf(err).Status
	return status == 0 || status > http.StatusNotImplemented || status == http.StatusTooManyRequests || status == http.StatusNotFound || ranOut(err)
}

// ranOut reports whether a long poll has ended with nothing to say.
func ranOut(err error) bool { return answerOf(err).Status == http.StatusNoContent }

// isStale reports whether a report had an old version. For a finished step the server says so with a 500.
func isStale(err error) bool {
	return answerOf(err).Status == http.StatusConflict || strings.Contains(answerOf(err).Words, "Optimistic Lock")
}

// IsGone reports whether the server no longer has a stage, its build or its repository.
func IsGone(err error) bool { return strings.Contains(answerOf(err).Words, "no rows in result set") }

func isDuplicate(err error) bool {
	words := strings.ToLower(answerOf(err).Words)
	return strings.Contains(words, "unique constraint") || strings.Contains(words, "duplicate")
}

// once makes one request.
func (c *Client) once(ctx context.Context, request func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer := &Error{server: c.rpc.Endpoint}
	err := request(context.WithValue(bounded, answerKey{}, answer))
	switch {
	case err == nil:
		return nil
	case errors.As(err, new(refusedByGuard)):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case answer.Status == http.StatusOK:
		answer.Status, answer.Words = 0, "its answer cannot be read: "+err.Error()
	case answer.Words == "":
		answer.Words = brief(err.Error())
	}
	if !ranOut(answer) && !isStale(answer) && !isDuplicate(answer) {
		c.metrics.APIError("drone", answer.Status)
	}
	return answer
}

// persist makes a request until the server is there, and a few times more if it answers with a fault.
func (c *Client) persist(ctx context.Context, request func(context.Context) error) error {
	pause := backoff.New(100*time.Millisecond, time.Second)
	for faults := 0; ; {
		err := c.once(ctx, request)
		if !isAway(err) {
			if faults++; faults == triesOnError || answerOf(err).Status != http.StatusInternalServerError || isStale(err) || isDuplicate(err) {
				return err
			}
		}
		if !pause.Wait(ctx) {
			return errors.Join(context.Cause(ctx), err)
		}
	}
}

// brief makes an answer, which may be a whole web page, fit in a message.
func brief(text string) string {
	const limit = 200
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

// Ping fails unless the server is there and knows the secret.
func (c *Client) Ping(ctx context.Context) error {
	return c.once(ctx, func(ctx context.Context) error { return c.rpc.Ping(ctx, c.machine) })
}

// Poll waits for a stage, and gives nil if none came. The stage is still anyone's to accept.
func (c *Client) Poll(ctx context.Context) (stage *drone.Stage, err error) {
	err = c.once(ctx, func(ctx context.Context) error {
		stage, err = c.rpc.Request(ctx, &client.Filter{Kind: "pipeline", Type: "kubernetes", Labels: c.labels})
		return err
	})
	if err != nil || stage.ID == 0 {
		stage = nil
	}
	if ranOut(err) {
		err = nil
	}
	return stage, err
}

// Accept claims a stage, and reports whether this runner got it.
func (c *Client) Accept(ctx context.Context, stage *drone.Stage) (bool, error) {
	stage.Machine = c.machine
	tries := 0
	err := c.persist(ctx, func(ctx context.Context) error {
		tries++
		return c.rpc.Accept(ctx, stage)
	})
	if !isStale(err) {
		return err == nil, err
	} else if tries == 1 {
		return false, nil
	}
	// The runner that has it may be this one, by a try whose answer was lost.
	job, err := c.Detail(ctx, stage.ID)
	if err != nil {
		return false, err
	}
	*stage = *job.Stage
	return stage.Machine == c.machine && stage.Status == drone.StatusPending, nil
}

// Detail gives a stage with its build, file and secrets. It is costly for the
// server, which reads and converts the file again.
func (c *Client) Detail(ctx context.Context, stageID int64) (intake.Job, error) {
	var details *client.Context
	err := c.persist(ctx, func(ctx context.Context) (err error) {
		details, err = c.rpc.Detail(ctx, &drone.Stage{ID: stageID})
		return err
	})
	if err != nil {
		return intake.Job{}, err
	}
	if details.Stage == nil || details.Build == nil || details.Repo == nil || details.Config == nil {
		return intake.Job{}, errors.New("the Drone server's details of the stage are incomplete")
	}
	return intake.Job{
		Build: details.Build, Stage: details.Stage, Repo: details.Repo, System: details.System,
		Netrc: details.Netrc, Secrets: details.Secrets, File: details.Config.Data,
	}, nil
}

// IsOver reports whether a status of a build, stage or step is final.
func IsOver(status string) bool {
	switch status {
	case drone.StatusPending, drone.StatusRunning, drone.StatusWaiting, drone.StatusBlocked:
		return false
	}
	return true
}
