// Package backoff paces attempts that keep failing. It touches only the clock.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff gives pauses that double from a first to a longest.
type Backoff struct{ first, longest, next time.Duration }

// New starts at first.
func New(first, longest time.Duration) *Backoff { return &Backoff{first, longest, first} }

// Next gives the next pause, shortened by up to a fifth so that stages do not act in step.
func (b *Backoff) Next() time.Duration {
	pause := b.next
	b.next = min(2*b.next, b.longest)
	return pause - rand.N(pause/5+1) //nolint:gosec // jitter
}

// Wait pauses, and reports whether ctx is still going.
func (b *Backoff) Wait(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-time.After(b.Next()):
	}
	return ctx.Err() == nil
}

// Reset goes back to the first pause.
func (b *Backoff) Reset() { b.next = b.first }
