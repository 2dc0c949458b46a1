package admission

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// placeKept is how long a stage keeps its place after its lease has run out, for a successor to take it.
const placeKept = 10 * time.Second

// Nothing tells the runner when a quota has room, so the first in its queue keeps trying.
func quotaBackoff() wait.Backoff { return retry.Backoff(250*time.Millisecond, 2500*time.Millisecond) }

// Observe takes the record on a Lease, of this runner or another.
func (c *Control) Observe(name string, lease record.Lease, gone bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, queued := c.others[name]
	if !gone && lease.Queue != "" {
		c.others[name] = lease
	} else if queued {
		c.changeLocked(func() { delete(c.others, name) })
	}
}

// SetQueue puts the stage in the queue for a namespace's quota, or with "" takes it out.
func (t *Ticket) SetQueue(namespace string) {
	t.control.change(func() {
		t.queue = namespace
		if namespace == "" {
			t.status, t.queued = running, time.Time{}
		} else if t.queued.IsZero() {
			t.queued = t.control.clock.Now()
		}
	})
}

// Ahead counts the stages that came earlier, and wait for a namespace's quota.
func (t *Ticket) Ahead(namespace string) int {
	t.control.mu.Lock()
	defer t.control.mu.Unlock()
	return t.ahead(namespace)
}

func (t *Ticket) ahead(namespace string) int {
	c := t.control
	earlier := func(queue string, arrived, stage int64) bool {
		return queue == namespace && t.follows(arrived, stage)
	}
	n := c.count(func(other *Ticket) bool { return earlier(other.queue, other.arrived, other.stage) })
	for _, lease := range c.others {
		if c.held[lease.Stage] == nil && earlier(lease.Queue, lease.Arrived, lease.Stage) && !lease.Lapsed(c.clock.Now().Add(-placeKept)) {
			n++
		}
	}
	return n
}

// Yield gives up the stage's share of the capacity, until TryTurn or TryRepo succeeds.
func (t *Ticket) Yield() { t.control.change(func() { t.status = waiting }) }

// TryTurn takes a share of the capacity again, if the stage has come first in its queue and there is one.
func (t *Ticket) TryTurn() (taken bool) {
	t.control.mu.Lock()
	defer t.control.mu.Unlock()
	return t.advance(t.status != waiting || t.ahead(t.queue) == 0)
}

// AwaitTurn is outside the capacity until the stage is the first in its queue, and may try again.
func (t *Ticket) AwaitTurn(ctx context.Context) error {
	t.Yield()
	if t.Ahead(t.queue) == 0 {
		retry.Sleep(ctx, t.pauses.Step())
	}
	return t.control.until(ctx, t.TryTurn)
}

// advance moves a ticket as far as it can go now, and reports whether its stage runs. The caller has the lock.
func (t *Ticket) advance(isItsTurn bool) (runs bool) {
	c, next := t.control, waiting
	switch {
	case !isItsTurn:
	case t.status == running || c.count(func(other *Ticket) bool { return other.status == running }) < c.capacity:
		next = running
	default:
		next = due
	}
	if next != t.status {
		c.changeLocked(func() { t.status = next })
	}
	return next == running
}

// until repeats try after each change, until it succeeds.
func (c *Control) until(ctx context.Context, try func() bool) error {
	for ctx.Err() == nil {
		c.mu.Lock()
		changed := c.changed
		c.mu.Unlock()
		if try() {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-c.clock.After(placeKept / 2): // another runner's stage may lose its place
		}
	}
	return context.Cause(ctx)
}
