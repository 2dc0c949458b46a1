package stage

import (
	"context"
	"time"
)

const (
	// lastChance is how long each last act may go on once the runner is stopping.
	lastChance = 4 * time.Second
	// removeWithin bounds a removal. The lease leads a runner back to what is left.
	removeWithin = time.Minute
	// reportWithin bounds a report. By then the server has ended the stage by itself.
	reportWithin = 25 * time.Hour
)

// lingering gives a context that ends a while after ctx does, and after limit at the latest.
func lingering(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(lastChance, cancel) })
	return later, func() { stop(); cancel() }
}
