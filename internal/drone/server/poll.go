package server

import (
	"context"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/client"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// offerWindow is how long the first offer waits for older ones from the other polls.
const offerWindow = 50 * time.Millisecond

// filters gives one for each poll, since the server compares a poll with one type and one platform.
// A Docker pipeline for another platform is left to the Docker runners. Those of type kubernetes have no such taker.
func filters(runner config.Runner) (all []client.Filter) {
	if runner.Types.Has(pipeline.Kubernetes) {
		all = append(all, client.Filter{Kind: "pipeline", Type: string(pipeline.Kubernetes), Labels: runner.Labels})
	}
	for _, platform := range runner.DockerPlatforms() {
		filter := client.Filter{Kind: "pipeline", Type: string(pipeline.Docker), Labels: runner.Labels, OS: platform.OS, Arch: platform.Arch}
		if platform.OS == "windows" {
			filter.Kernel = platform.Flavour
		} else {
			filter.Variant = platform.Flavour
		}
		all = append(all, filter)
	}
	return all
}

// offer is a poll's answer. It has no stage if the poll ran out or failed.
type offer struct {
	stage *drone.Stage
	err   error
}

// Poll waits for a stage, and gives nil if none came. Another runner may still accept the stage first.
// Of several it gives the oldest. An offer binds nobody, so the server makes the others again at the next poll.
func (c *Client) Poll(ctx context.Context) (*drone.Stage, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	offers := make(chan offer, len(c.filters))
	// The first poll gets the open connection. Where a new one takes longer than the window, the same queue must not always win.
	for _, i := range rand.Perm(len(c.filters)) {
		go func() {
			stage, err := c.pollFor(ctx, c.filters[i])
			offers <- offer{stage, err}
		}()
	}
	best := <-offers
	window := time.After(offerWindow)
	for range len(c.filters) - 1 {
		select {
		case next := <-offers:
			if next.stage != nil && (best.stage == nil || next.stage.ID < best.stage.ID) {
				best = next
			}
		case <-window:
			return best.stage, best.err
		}
	}
	return best.stage, best.err
}

// PassOffersOn is for a runner that has no room left. The server would keep the stages that Poll passed over until some
// runner polls afresh, which takes one that waits up to 30 s. A poll that no stage matches has them offered at once.
func (c *Client) PassOffersOn(ctx context.Context) {
	if len(c.filters) > 1 {
		_, _ = c.pollFor(ctx, client.Filter{Kind: "none"}) // the next real poll reports a server that is away
	}
}

// pollFor does not fail if a proxy ends the wait while the server is there.
func (c *Client) pollFor(ctx context.Context, filter client.Filter) (*drone.Stage, error) {
	var stage drone.Stage
	end := c.rpc.longPoll(ctx, request{method: http.MethodPost, path: "/rpc/v2/stage", body: encode(filter), answer: &stage})
	switch {
	case end.err == nil && stage.ID != 0:
		return &stage, nil
	case end.err == nil, isEmptyPoll(end.err):
		return nil, nil
	case end.mayBeProxy():
		return nil, c.Ping(ctx)
	default:
		return nil, end.err
	}
}
