// Package admission says which of a runner's stages may go on: it keeps them
// within the capacity and their repository's cap, and lets those that wait for
// that cap or for a full quota go in the order of their arrival.
package admission

import (
	"cmp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// Control has the stages that this runner holds, and knows those that wait in other runners.
type Control struct {
	capacity, maxWaiting int
	clock                clock.Clock
	metrics              *metrics.Metrics

	mu     sync.Mutex
	held   map[int64]*Ticket
	others map[string]record.Lease // by the name of the Lease
	// changed is closed at any change, and pollStale when a stage leaves or Room would say otherwise.
	changed, pollStale chan struct{}
}

// New lets capacity stages run, and maxWaiting more wait for a quota or their repository. Metrics may be nil.
func New(capacity, maxWaiting int, clock clock.Clock, counters *metrics.Metrics) *Control {
	return &Control{
		capacity: capacity, maxWaiting: maxWaiting, clock: clock, metrics: counters,
		held: map[int64]*Ticket{}, others: map[string]record.Lease{}, changed: make(chan struct{}), pollStale: make(chan struct{}),
	}
}

// Ticket is one stage's place.
type Ticket struct {
	control        *Control
	stage, arrived int64
	// queue is the namespace whose quota the stage waits for.
	queue string
	// queued is when its present wait for a quota began in this runner.
	queued time.Time
	// repo is "" until the stage has been read, and capped is true until it has passed that repository's cap.
	repo   string
	capped bool
	status status
	pauses wait.Backoff
	// isolatedUntil is zero unless the stage is suspected of crashing its runners.
	isolatedUntil time.Time
}

type status int

const (
	running status = iota
	waiting
	// due is a waiting stage that needs only room to try again.
	due
)

func (c *Control) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changeLocked(edit)
}

func (c *Control) changeLocked(edit func()) {
	held, fitted := len(c.held), c.fits()
	edit()
	close(c.changed)
	c.changed = make(chan struct{})
	if len(c.held) < held || c.fits() != fitted {
		close(c.pollStale)
		c.pollStale = make(chan struct{})
	}
	c.metrics.SetWaiting(c.waits())
	c.metrics.SetFull(!c.fits())
}

func (c *Control) waits() (w metrics.Waits) {
	for _, t := range c.held {
		switch {
		case t.capped && t.status != running:
			w.ForRepo++
		case t.queue != "":
			w.ForQuota++
			if w.ForQuota == 1 || t.queued.Before(w.Since) {
				w.Since = t.queued
			}
		}
	}
	return w
}

// follows reports whether the ticket's stage came after another.
func (t *Ticket) follows(arrived, stage int64) bool {
	return cmp.Or(cmp.Compare(arrived, t.arrived), cmp.Compare(stage, t.stage)) < 0
}

func (c *Control) count(matches func(*Ticket) bool) (n int) {
	for _, t := range c.held {
		if matches(t) {
			n++
		}
	}
	return n
}

// fits keeps room for the stages that are due, as they came first.
func (c *Control) fits() bool {
	return len(c.held)-min(c.count(func(t *Ticket) bool { return t.status == waiting }), c.maxWaiting) < c.capacity
}

// Room reports whether a new stage fits. The channel is closed when that changes, or a stage leaves.
func (c *Control) Room() (fits bool, stale <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fits(), c.pollStale
}

// Take gives nil only for a stage that is held already. One that is taken over
// may have a pod that runs, so it may pass the capacity.
func (c *Control) Take(stage, arrived int64) (ticket *Ticket) {
	c.change(func() {
		if c.held[stage] == nil {
			ticket = &Ticket{control: c, stage: stage, arrived: arrived, pauses: quotaBackoff()}
			c.held[stage] = ticket
		}
	})
	return ticket
}

// Holds reports whether this runner has the stage.
func (c *Control) Holds(stage int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held[stage] != nil
}

// Count gives the number of stages that this runner holds.
func (c *Control) Count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.held)
}

// Free gives the stage's place up.
func (t *Ticket) Free() { t.control.change(func() { delete(t.control.held, t.stage) }) }
