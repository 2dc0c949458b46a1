package stage

import (
	"context"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/admission"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// queues waits for the cap of the stage's repository, and for its turn at a quota or at full nodes.
type queues struct {
	stage  *current
	inbox  *inbox
	ticket *admission.Ticket
	engine *engine.Engine
}

func (q *queues) awaitRepo(ctx context.Context, a schedule.AwaitRepo) {
	log := q.stage.log
	tell := func(before int) {
		log.WithField("before", before).Info("waiting for other stages of the repository")
		q.inbox.send(schedule.RepoFull{Before: before})
	}
	q.inbox.job(func() (schedule.Event, error) {
		if a.After > 0 {
			q.ticket.Pause(ctx, a.After)
		}
		return schedule.Admitted{}, q.ticket.AwaitRepo(ctx, a.MaxStages, tell)
	})
}

func (q *queues) checkQueue(a schedule.CheckQueue) {
	pod := q.stage.plan.Pod
	q.inbox.background(func() schedule.Event {
		return schedule.QueueChecked{Ahead: q.ticket.Ahead(a.Namespace), BehindOverdue: q.engine.IsBehindOverdue(pod)}
	})
}

func (q *queues) awaitOverdue(ctx context.Context, a schedule.AwaitOverdue) {
	pod := q.stage.plan.Pod
	q.inbox.job(func() (schedule.Event, error) { return schedule.TurnCame{}, q.engine.AwaitOverdue(ctx, pod, a.Within) })
}

func (q *queues) awaitTurn(ctx context.Context) {
	q.inbox.job(func() (schedule.Event, error) { return schedule.TurnCame{}, q.ticket.AwaitTurn(ctx) })
}
