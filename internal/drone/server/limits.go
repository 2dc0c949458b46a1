package server

import (
	"context"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/logtail"
)

// logBudget has disk for 400 logs of the largest size.
var logBudget = logtail.Budget{Memory: 64 << 20, Disk: 2 << 30}

const (
	maxUploads = 2
	maxBatches = 16
	// smallUpload needs no slot, so that no short log waits for the long ones.
	smallUpload = 64 << 10
)

// logLimits bounds the memory and disk for the logs of all stages, while they are kept and while they are sent.
type logLimits struct {
	store            *logtail.Store
	uploads, batches slots
}

func newLogLimits(store *logtail.Store) *logLimits {
	return &logLimits{store: store, uploads: make(slots, maxUploads), batches: make(slots, maxBatches)}
}

// slots bounds the requests of one kind that are in memory at once.
type slots chan struct{}

// guardWait is how long a stage whose lease has lapsed may keep a slot from the others.
const guardWait = 100 * time.Millisecond

// writeInSlot is write for a request that is large, and so is made only once it has a slot.
func (s *remoteStage) writeInSlot(ctx context.Context, slots slots, build func() (request, error)) error {
	if err := s.takeSlot(ctx, slots); err != nil {
		return err
	}
	defer func() { <-slots }()
	r, err := build()
	if err != nil {
		return err
	}
	return s.warnIfOverdue(s.rpc.call(ctx, r))
}

// takeSlot returns with a slot, just after the guard has allowed a write. It holds no slot during a long wait for the guard.
func (s *remoteStage) takeSlot(ctx context.Context, slots slots) error {
	for {
		if err := s.checkGuard(ctx); err != nil {
			return err
		}
		select {
		case slots <- struct{}{}:
			return nil
		default:
		}
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		brief, cancel := context.WithTimeout(ctx, guardWait)
		err := s.checkGuard(brief)
		cancel()
		if err == nil {
			return nil
		}
		<-slots
	}
}
