package server

import (
	"context"
	"errors"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

// How long one request may keep failing before the runner checks whether the server takes other requests.
const (
	shortRetry = 2 * time.Second
	longRetry  = time.Minute
)

// retryWhileDown repeats a request for as long as the server is down. Each time
// that it has failed for a period, probe shows whether the server takes other
// requests. If it does, the next failure is returned.
func retryWhileDown(ctx context.Context, period time.Duration, probe, try func(context.Context) error) error {
	var since time.Time
	serverIsUp := false
	err := retry.Do(ctx, retry.Backoff(100*time.Millisecond, max(period/10, time.Second)), func(err error) bool {
		switch {
		case !isTransient(err) || serverIsUp:
			return false
		case since.IsZero():
			since = time.Now()
		case time.Since(since) >= period:
			serverIsUp, since = !isTransient(probe(ctx)), time.Now()
		}
		return true
	}, try)
	return withCause(ctx, err)
}

// withCause adds the end of ctx to an error of the server's that would have been tried again.
func withCause(ctx context.Context, err error) error {
	if isTransient(err) && ctx.Err() != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	return err
}
