package stage

import (
	"context"
	"errors"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// spans are the contexts under which a stage's actions are performed.
type spans struct {
	// taking ends when the runner takes no more stages, and holding when it gives up those that it has.
	taking, holding context.Context
	// life ends with the loop, and work also at an Interrupt.
	life, work context.Context
	endWork    context.CancelCauseFunc
}

func newSpans(taking, holding context.Context) (_ *spans, end func()) {
	life, end := context.WithCancel(context.Background())
	s := &spans{taking: taking, holding: holding, life: life}
	s.resumeWork()
	return s, end
}

func (s *spans) resumeWork() { s.work, s.endWork = context.WithCancelCause(s.life) }

var errDismissed = errors.New("no step needs the service any more")

func (s *spans) interrupt(why *failure.Failure) {
	if why == nil {
		s.endWork(errDismissed)
		return
	}
	s.endWork(why)
}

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
