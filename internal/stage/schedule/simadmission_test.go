package schedule_test

import (
	"slices"
	"time"

	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/admission"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// The stage shares the real admission.Control with neighbours: other stages of its repository, or of its namespace.

const (
	repo, namespace = "team/app", "builds"
	// arrival is the stage's place among its neighbours, and its ID.
	arrival = 3
	// capacity is small, so that a stage whose turn has come may have to wait for a place.
	capacity = 2
)

// neighbour is a stage that only waits, runs for a while, and ends.
type neighbour struct {
	arrived      int64
	queued, runs bool
}

func newControl() *admission.Control { return admission.New(capacity, 10, clock.RealClock{}, nil) }

func (w *world) addNeighbours(life func(*task, *neighbour, *admission.Ticket), join func(*neighbour, *admission.Ticket)) {
	for _, arrived := range []int64{arrival - 2, arrival - 1, arrival + 1} {
		if w.oneIn(3) {
			continue
		}
		n := &neighbour{arrived: arrived}
		w.neighbours = append(w.neighbours, n)
		var ticket *admission.Ticket
		arrive := func() {
			ticket = w.control.Take(arrived, arrived)
			join(n, ticket)
		}
		if arrived < arrival {
			arrive()
		}
		w.spawn(nil, func(t *task) {
			if ticket == nil {
				t.await(func() bool { return w.ticket != nil })
				arrive()
			}
			life(t, n, ticket)
			n.runs = false
			ticket.Free()
		})
	}
}

func (w *world) addRepoNeighbours() {
	w.maxStages = pick(w, 1, 1, 2)
	w.addNeighbours(func(t *task, n *neighbour, ticket *admission.Ticket) {
		w.retry(t, func() bool { _, passed := ticket.TryRepo(w.maxStages); return passed })
		n.runs = true
		w.checkCap()
		w.sleep(t, w.upTo(8*time.Second))
	}, func(_ *neighbour, ticket *admission.Ticket) { ticket.SetRepo(repo, true) })
}

func (w *world) addQuotaNeighbours() {
	w.addNeighbours(func(t *task, n *neighbour, ticket *admission.Ticket) {
		w.sleep(t, w.upTo(5*time.Second))
		t.await(func() bool { return !w.now.Before(w.quotaFull) })
		w.retry(t, ticket.TryTurn)
		if r := w.ticketHolder; n.arrived > arrival && r != nil && r.queued {
			w.violate("a later stage passes this one in the queue")
		}
		n.queued = false
		ticket.SetQueue("")
	}, func(n *neighbour, ticket *admission.Ticket) {
		n.queued = true
		ticket.SetRepo("other/app", false)
		ticket.SetQueue(namespace)
		ticket.Yield()
	})
}

func (w *world) retry(t *task, try func() bool) {
	for !try() {
		w.sleep(t, time.Second)
	}
}

// checkCap comes whenever a stage of the repository begins to run.
func (w *world) checkCap() {
	var running int
	if pod := w.livePod(); pod != nil && pod.hasSecrets && !w.isOver() {
		running++
	}
	for _, n := range w.neighbours {
		if n.runs {
			running++
		}
	}
	if w.maxStages > 0 && running > w.maxStages {
		w.violate("%d stages run beyond a cap of %d", running, w.maxStages)
	}
}

// checkOrder comes when the stage gets a pod.
func (w *world) checkOrder() {
	if slices.ContainsFunc(w.neighbours, func(n *neighbour) bool { return n.queued && n.arrived < arrival }) {
		w.violate("the stage passes an earlier one in the queue")
	}
}

// joinRepo gives the holder the stage's ticket, which keeps its place from one runner to the next. Any other runner is alone with its own.
func (r *runner) joinRepo(a schedule.JoinRepo) {
	w := r.w
	switch {
	case r.ticket != nil:
	case w.holder == r:
		w.freeTicket()
		r.ticket = w.control.Take(arrival, arrival)
		w.ticket, w.ticketHolder = r.ticket, r
	default:
		r.ticket = newControl().Take(arrival, arrival)
	}
	r.ticket.SetRepo(a.Slug, a.Capped)
	r.setQueue(r.state.Record.Queue)
}

func (w *world) freeTicket() {
	if w.ticketHolder != nil {
		w.ticket.Free()
		w.ticketHolder = nil
	}
}

func (r *runner) setQueue(queue string) {
	r.queued = queue != ""
	if r.w.planted != forgetsQueue {
		r.ticket.SetQueue(queue)
	}
}

func (r *runner) awaitRepo(t *task, a schedule.AwaitRepo) schedule.Event {
	if a.After > 0 {
		r.ticket.Yield()
		r.w.sleep(t, a.After)
	}
	for told := false; !r.interrupted; r.w.sleep(t, time.Second) {
		before, passed := r.ticket.TryRepo(a.MaxStages)
		if passed || r.w.planted == ignoresCap {
			return schedule.Admitted{}
		}
		if before >= a.MaxStages && !told {
			told = true
			r.send(schedule.RepoFull{Before: before})
		}
	}
	return r.failed()
}

func (r *runner) checkQueue(a schedule.CheckQueue) schedule.Event {
	if r.w.planted == jumpsQueue {
		return schedule.QueueChecked{}
	}
	return schedule.QueueChecked{Ahead: r.ticket.Ahead(a.Namespace), BehindOverdue: r.w.isAnotherOverdue()}
}

func (r *runner) awaitOverdue(t *task, a schedule.AwaitOverdue) schedule.Event {
	until := r.w.now.Add(a.Within)
	r.w.retry(t, func() bool { return r.interrupted || !r.w.isAnotherOverdue() || !r.w.now.Before(until) })
	if r.interrupted {
		return r.failed()
	}
	return schedule.TurnCame{}
}

func (r *runner) awaitTurn(t *task) schedule.Event {
	r.ticket.Yield()
	r.w.sleep(t, r.w.upTo(3*time.Second))
	r.w.retry(t, func() bool { return r.interrupted || r.ticket.TryTurn() })
	if r.interrupted {
		return r.failed()
	}
	return schedule.TurnCame{}
}

// refusal is the API server's answer to a pod, or nil.
func (r *runner) refusal(hasClaim bool) *failure.Failure {
	memory := failure.Scarce{Resource: quantity.Memory}
	switch w := r.w; {
	case w.hinders(r.sizes, failure.Refused):
		return failure.New(failure.Refused, "a request is above the default limit.", "")
	case w.hinders(r.sizes, failure.Quota): // it is too small, or never has that much room
		return &failure.Failure{Reason: failure.Quota, Cause: "the pod is too large.", OfPod: true, QuotaFull: w.nodes.hidesSize, Scarce: memory}
	case w.now.Before(w.quotaFull):
		return &failure.Failure{Reason: failure.Quota, Cause: "the quota is full.", OfPod: true, QuotaFull: true, HeldByBuilds: true, Scarce: memory}
	case hasClaim && w.cacheTrouble == claimRefused:
		return failure.New(failure.Refused, "no pod may have a claim.", "")
	}
	return nil
}
