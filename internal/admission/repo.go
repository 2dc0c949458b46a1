package admission

import (
	"context"
	"time"
)

// readWithin is how long a stage waits to learn whether one that came just before it is of its repository.
const readWithin = 3 * time.Second

// HoldRepo counts the stage among those of its repository that run, whatever the cap.
func (t *Ticket) HoldRepo(repo string) { t.control.change(func() { t.repo = repo }) }

// AwaitRepo returns once the stage is one of at most so many of its repository that run. Until then it is
// outside the capacity, and it first calls tell with the number of stages that run or are ahead of it.
// After an error the stage has not been counted, and must not run.
func (t *Ticket) AwaitRepo(ctx context.Context, repo string, most int, tell func(before int)) error {
	c := t.control
	c.change(func() { t.repo, t.capped = repo, true })
	t.awaitEarlier(ctx, most)
	var before int
	c.change(func() {
		if before = t.before(); before >= most {
			t.status = waiting
		} else {
			t.capped = false
		}
	})
	if before < most {
		return nil
	}
	tell(before)
	for {
		if err := t.when(ctx, func() bool { return t.before() < most }, func() { t.status = due }); err != nil {
			return err
		}
		// While it waits for a place, a stage that has no cap or was taken over may fill the repository again.
		var admitted bool
		err := t.when(ctx, func() bool { return c.hasFreePlace() || t.before() >= most }, func() {
			if admitted = t.before() < most; admitted {
				t.status, t.capped = running, false
			} else {
				t.status = waiting
			}
		})
		if admitted || err != nil {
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
	_ = t.when(ctx, func() bool { // a stage that is slow to read loses its place
		before := t.before()
		return before >= most || before+t.control.count(isUnread) < most
	}, func() {})
}
