package ledger

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// Times are the moments of a stage that one runner has seen. The others are zero.
type Times struct {
	// Offered is when the Drone server had the stage ready, and Accepted when a runner took it.
	Offered, Accepted time.Time
	// Created and Placed are when the last pod was made, and got its node. Kubernetes gives whole seconds.
	Created, Placed time.Time
	// Started is the first step's turn.
	Started time.Time

	began, ended map[int]time.Time
	queuedSince  time.Time
	queued       time.Duration
}

// Began notes a step's turn. Steps count from 1.
func (t *Times) Began(step int, now time.Time) {
	if t.began == nil {
		t.began = map[int]time.Time{}
	}
	t.began[step-1] = now
}

// Ended notes that a step has its result.
func (t *Times) Ended(step int, now time.Time) {
	if t.ended == nil {
		t.ended = map[int]time.Time{}
	}
	t.ended[step-1] = now
}

// Queued notes whether the stage waits for a quota.
func (t *Times) Queued(waits bool, now time.Time) {
	if !t.queuedSince.IsZero() {
		t.queued += now.Sub(t.queuedSince)
	}
	t.queuedSince = (time.Time{})
	if waits {
		t.queuedSince = now
	}
}

// span gives a step's start and end. Where an earlier runner saw them, it falls back on the result, which has whole seconds.
func (t *Times) span(i int, result record.Result) (began, ended time.Time) {
	began, seen := t.began[i]
	if !seen {
		// The first step shows as running while its pod waits for a node.
		began = time.Unix(max(result.Started, t.Placed.Unix()), 0)
	}
	ended, seen = t.ended[i]
	if !seen {
		ended = time.Unix(result.Stopped, 0)
	}
	return began, ended
}
