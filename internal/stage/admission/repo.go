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

// Pause gives up a capped stage's share of the capacity for a while. It keeps its place, and AwaitRepo must follow.
func (t *Ticket) Pause(ctx context.Context, length time.Duration) {
	t.Yield()
	retry.Sleep(ctx, length)
	t.control.change(func() { t.status = due })
}

// TryRepo lets the stage run, if it is one of at most limit of its repository and has a share of the capacity.
// Otherwise it leaves the stage outside the capacity. Before counts the stages that run or are ahead of it.
func (t *Ticket) TryRepo(limit int) (before int, passed bool) {
	t.control.mu.Lock()
	defer t.control.mu.Unlock()
	before = t.before()
	passed = t.advance(before < limit)
	if passed {
		t.control.changeLocked(func() { t.capped = false })
	}
	return before, passed
}

// AwaitRepo returns once TryRepo has succeeded. It calls tell the first time that the repository is full. After an error the stage must not run.
func (t *Ticket) AwaitRepo(ctx context.Context, limit int, tell func(before int)) error {
	t.awaitEarlier(ctx, limit)
	told := false
	return t.control.until(ctx, func() bool {
		before, passed := t.TryRepo(limit)
		if before >= limit && !told {
			told = true
			tell(before)
		}
		return passed
	})
}

// before counts the stages of the ticket's repository that run, or that wait and came earlier.
func (t *Ticket) before() int {
	return t.control.count(func(other *Ticket) bool {
		return other != t && other.repo == t.repo && (!other.capped || t.follows(other.arrived, other.stage))
	})
}

// awaitEarlier keeps a stage that was read quickly from passing one that came before it. Stages
// are read at the same time, and only that shows their repository. It waits only where that could matter.
func (t *Ticket) awaitEarlier(ctx context.Context, limit int) {
	ctx, cancel := context.WithTimeout(ctx, readWithin)
	defer cancel()
	isUnread := func(other *Ticket) bool { return other.repo == "" && t.follows(other.arrived, other.stage) }
	isSettled := func() bool {
		t.control.mu.Lock()
		defer t.control.mu.Unlock()
		before := t.before()
		return before >= limit || before+t.control.count(isUnread) < limit
	}
	_ = t.control.until(ctx, isSettled) // a stage that is slow to read loses its place
}
