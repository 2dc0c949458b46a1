package admission

import (
	"context"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

// readWithin is how long a stage waits to learn whether one that came just before it is of its repository.
const readWithin = 3 * time.Second

// SetRepo names the stage's repository. A capped stage has to pass AwaitRepo. Any other counts as running at once.
func (t *Ticket) SetRepo(repo string, capped bool) {
	t.control.change(func() { t.repo, t.capped = repo, capped })
}

// IsCapped reports whether the stage has yet to pass AwaitRepo.
func (t *Ticket) IsCapped() bool {
	t.control.mu.Lock()
	defer t.control.mu.Unlock()
	return t.capped
}

// Pause gives up a capped stage's share of the capacity for a while. It keeps its place, and AwaitRepo must follow.
func (t *Ticket) Pause(ctx context.Context, length time.Duration) {
	t.control.change(func() { t.status = waiting })
	retry.Sleep(ctx, length)
	t.control.change(func() { t.status = due })
}

// AwaitRepo returns once the stage is one of at most so many of its repository that run. Until then it is
// outside the capacity, and it first calls tell with the number of stages that run or are ahead of it.
// After an error the stage must not run.
func (t *Ticket) AwaitRepo(ctx context.Context, most int, tell func(before int)) error {
	t.awaitEarlier(ctx, most)
	c, told := t.control, false
	for {
		// A stage that has no cap, or was taken over, may fill the repository again while this one waits for a place.
		var before int
		err := t.when(ctx, func() bool { return t.status == running || c.hasFreePlace() || t.before() >= most }, func() {
			before = t.before()
			if before < most {
				t.status, t.capped = running, false
			} else {
				t.status = waiting
			}
		})
		if err != nil || before < most {
			return err
		}
		if !told {
			told = true
			tell(before)
		}
		if err := t.when(ctx, func() bool { return t.before() < most }, func() { t.status = due }); err != nil {
			return err
		}
	}
}

// before counts the stages of the ticket's repository that run, or that wait and came earlier.
func (t *Ticket) before() int {
	return t.control.count(func(other *Ticket) bool {
		return other != t && other.repo == t.repo && (!other.capped || t.follows(other.arrived, other.stage))
	})
}

// awaitEarlier keeps a stage that was read quickly from passing one that came before it. Stages
// are read at the same time, and only that shows their repository. It waits only where that could matter.
func (t *Ticket) awaitEarlier(ctx context.Context, most int) {
	ctx, cancel := context.WithTimeout(ctx, readWithin)
	defer cancel()
	isUnread := func(other *Ticket) bool { return other.repo == "" && t.follows(other.arrived, other.stage) }
	isSettled := func() bool {
		before := t.before()
		return before >= most || before+t.control.count(isUnread) < most
	}
	_ = t.when(ctx, isSettled, func() {}) // a stage that is slow to read loses its place
}
