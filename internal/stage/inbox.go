package stage

import (
	"context"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// inbox runs work in the background, and takes its events to the loop.
type inbox struct {
	stage  *current
	events chan schedule.Event
	stops  chan *failure.Failure
	// closed is closed once the loop has ended.
	closed chan struct{}
}

func newInbox(stage *current) *inbox {
	return &inbox{stage: stage, events: make(chan schedule.Event), stops: make(chan *failure.Failure, 1), closed: make(chan struct{})}
}

func (in *inbox) close() { close(in.closed) }

// send waits until the loop has taken the event, or has ended.
func (in *inbox) send(event schedule.Event) {
	select {
	case in.events <- event:
	case <-in.closed:
	}
}

// background runs work in a goroutine of its own, and sends its event unless that is nil. A panic there aborts this stage, and no other.
func (in *inbox) background(work func() schedule.Event) {
	log := in.stage.log
	go func() {
		defer failure.Recover(log, func(why *failure.Failure) { in.send(schedule.Aborted{Why: why}) })
		if event := work(); event != nil {
			in.send(event)
		}
	}()
}

// job runs work in the background, and answers with Failed if it fails.
func (in *inbox) job(work func() (schedule.Event, error)) {
	explain := in.stage.explainer()
	in.background(func() schedule.Event {
		event, err := work()
		if err != nil {
			return schedule.Failed{Fault: explain(failure.From(err, failure.Cluster))}
		}
		return event
	})
}

func (in *inbox) setAlarm(ctx context.Context, a schedule.SetAlarm) {
	in.background(func() schedule.Event {
		retry.Sleep(ctx, a.After)
		return a.Then
	})
}
