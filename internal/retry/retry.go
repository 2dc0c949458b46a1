// Package retry repeats what may succeed later. It touches only the clock.
package retry

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Backoff returns pauses that double from first to maxPause, with jitter so that stages do not act in step.
func Backoff(first, maxPause time.Duration) wait.Backoff {
	return wait.Backoff{Duration: first, Cap: maxPause, Factor: 2, Jitter: 0.2, Steps: math.MaxInt32}
}

// Do calls try until it succeeds, fails with an error that is not retriable, or ctx
// ends. It returns the last error that the end of ctx did not cause, if there is one.
func Do(ctx context.Context, pauses wait.Backoff, retriable func(error) bool, try func(context.Context) error) error {
	var last error
	for {
		err := try(ctx)
		if err == nil || !retriable(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		Sleep(ctx, pauses.Step())
		if ctx.Err() != nil {
			return last
		}
	}
}

// Sleep pauses, unless ctx ends first.
func Sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}
