package stage

import (
	"context"
	"errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// exit performs a stage's last action in this runner, and blocks until that is done.
type exit struct {
	stage  *current
	lease  *lease.Lease
	pods   *pods
	claims *claims
	books  *books
	// server is nil for a stage that has none, which is never handed over or back.
	server Server
}

func (e *exit) cleanUp(holding context.Context, a schedule.CleanUp) {
	e.books.counting.Wait()
	ctx, cancel := lingering(holding, removeWithin)
	defer cancel()
	e.unlockAfter(holding, e.pods.remover(a.Removal)(ctx))
}

func (e *exit) keepPod(holding context.Context, a schedule.KeepPod) {
	ctx, cancel := lingering(holding, removeWithin)
	defer cancel()
	e.stage.log.Infof("keeping the failed stage's pod for %s", a.For)
	e.lease.EndPod(a.For)
	err := e.pods.live.Keep(ctx)
	e.claims.giveBackAfter(ctx, e.pods.live, a.Return, e.stage.log)
	e.unlockAfter(holding, err)
}

// unlockAfter leaves the Lease if the pod could not be dealt with, as it leads another runner to whatever is left.
func (e *exit) unlockAfter(holding context.Context, podErr error) {
	if podErr == nil {
		e.unlock(holding)
	} else if !errors.Is(podErr, lease.ErrLost) {
		e.stage.log.WithError(podErr).Warn("cannot remove the pod; a runner will try again when its lease has run out")
	}
}

func (e *exit) unlock(holding context.Context) {
	ctx, cancel := lingering(holding, removeWithin)
	defer cancel()
	if err := e.lease.Unlock(ctx); err != nil {
		e.stage.log.WithError(err).Warn("cannot remove the stage's Lease; a runner will try again when it has run out")
	}
}

// handOver uploads no running step's log, as the server would not let a successor replace it.
func (e *exit) handOver(unused schedule.ClaimReturn) {
	e.books.setResult(HandedOver, failure.Shutdown)
	settling, cancel := context.WithTimeout(context.Background(), lastChance)
	defer cancel()
	e.claims.giveBackAfter(settling, nil, unused, e.stage.log)
	e.server.Flush(settling)
	e.lease.Record(e.stage.state.Record.WithReceipts(e.server.Receipts()))

	ctx, cancel := context.WithTimeout(context.Background(), lastChance)
	defer cancel()
	e.lease.HandOver()
	err := errors.Join(e.pods.live.flush(ctx), e.lease.Renew(ctx))
	if err != nil && !errors.Is(err, lease.ErrLost) {
		e.stage.log.WithError(err).Warn("cannot hand the stage over; a runner will take it when its lease has run out")
	}
}

func (e *exit) handBack(holding context.Context) {
	err := e.server.HandBack(e.stage.state.Record.Stage)
	switch {
	case err == nil:
		e.unlock(holding)
		e.stage.log.Info("handed the stage back")
	case e.lease.Standing().HasObject:
		e.handOver(schedule.ClaimReturn{})
	default:
		e.stage.log.WithError(err).Error("cannot hand the stage back, so it stays pending: restart its build")
	}
}
