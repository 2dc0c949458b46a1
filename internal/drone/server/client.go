package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/client"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/logtail"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

// Client is a connection to the Drone server, shared by all stages.
type Client struct {
	rpc     *rpc
	machine string
	filters []client.Filter
	logs    *logLimits
}

// New sends no request. Metrics may be nil.
func New(settings *config.Config, log *logrus.Entry, counters *metrics.Metrics) *Client {
	store := logtail.NewStore(os.TempDir(), logBudget, func(message string) { log.Warn(message) })
	return &Client{rpc: newRPC(settings.RPC, log, counters), machine: settings.Runner.Name, filters: filters(settings.Runner), logs: newLogLimits(store)}
}

// Ping fails unless the server is there and knows the secret.
func (c *Client) Ping(ctx context.Context) error { return c.rpc.ping(ctx) }

// ErrNameRefused means that the server cannot give this runner any stage, because of the runner's name.
var ErrNameRefused = errors.New("the Drone server cannot store this runner's name. Give DRONE_RUNNER_NAME a short one in ASCII")

// Accept asks the server for a stage, and reports whether this runner got it.
func (c *Client) Accept(ctx context.Context, stage *drone.Stage) (bool, error) {
	stage.Machine = c.machine
	var accepted drone.Stage
	tries := 0
	err := retryWhileDown(ctx, shortRetry, c.Ping, func(ctx context.Context) error {
		tries++
		return c.rpc.call(ctx, request{method: http.MethodPost, path: stagePath(stage.ID) + "?machine=" + url.QueryEscape(c.machine), answer: &accepted})
	})
	switch {
	case err == nil:
		stage.Version, stage.Updated = accepted.Version, accepted.Updated
		return true, nil
	case isRefusedText(err), isTooLarge(err):
		return false, fmt.Errorf("%w: %w", ErrNameRefused, err)
	case !isStale(err) && !isTransient(err):
		return false, err
	case tries == 1:
		return false, nil
	}
	// The runner that has it may be this one, by a try whose answer was lost.
	var job intake.Job
	errDetail := retry.Do(ctx, retry.Backoff(time.Second, 5*time.Second), isDown, func(ctx context.Context) (err error) {
		job, err = c.rpc.detail(ctx, stage.ID)
		return err
	})
	if errDetail != nil || job.Stage.Machine == "" {
		return false, cmp.Or(errDetail, err)
	}
	*stage = *job.Stage
	return stage.Machine == c.machine && stage.Status == drone.StatusPending, nil
}

// detail reads a stage with its build, file and secrets, once. version.go says why that is to be avoided.
func (c *rpc) detail(ctx context.Context, stageID int64) (intake.Job, error) {
	var details client.Context
	if err := c.call(ctx, request{method: http.MethodGet, path: stagePath(stageID), answer: &details}); err != nil {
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

func stagePath(id int64) string { return fmt.Sprint("/rpc/v2/stage/", id) }

func stepPath(id int64) string { return fmt.Sprint("/rpc/v2/step/", id) }

// IsOver reports whether a status of a build, stage or step is final.
func IsOver(status string) bool {
	switch status {
	case drone.StatusPending, drone.StatusRunning, drone.StatusWaiting, drone.StatusBlocked:
		return false
	}
	return true
}
