package dashboard

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
)

// maxSilence is how long the report waits for any part of the history. A large one may take longer as a whole.
const maxSilence = 10 * time.Second

var (
	errSlow = errors.New("the API server is slow")
	slowAPI = report.Problem{
		Cause: "The Kubernetes API server is slow or away.",
		Cure:  "It has sent nothing of the history for " + maxSilence.String() + ". Reload the page in a moment.",
	}
)

// promptSource fails with errSlow before a reader, or a proxy between, gives up on a blank page.
type promptSource struct {
	source report.Source
	// listing lets one request at a time read the whole history.
	listing *semaphore.Weighted
}

func (s promptSource) Each(ctx context.Context, visit func(*history.Pipeline)) ([]store.Unreadable, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(maxSilence, func() { cancel(errSlow) })
	defer silence.Stop()
	if err := s.listing.Acquire(ctx, 1); err != nil {
		return nil, blameSlowness(ctx, err)
	}
	defer s.listing.Release(1)
	unreadable, err := s.source.Each(ctx, func(p *history.Pipeline) {
		silence.Reset(maxSilence)
		visit(p)
	})
	return unreadable, blameSlowness(ctx, err)
}

func (s promptSource) Read(ctx context.Context, key history.Key) (*history.Pipeline, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxSilence, errSlow)
	defer cancel()
	p, err := s.source.Read(ctx, key)
	return p, blameSlowness(ctx, err)
}

func blameSlowness(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
