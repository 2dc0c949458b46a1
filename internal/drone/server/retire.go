package server

import (
	"context"

	"github.com/drone/drone-go/drone"
)

// The server cannot replace a stored log or card, but it can rename a step and take more.
// So each attempt at a stage has steps of its own there, after those of the earlier ones.

// Retire waits until the steps are reported, gives them their last state, and forgets them.
// It fails only if ctx ends or the guard refuses.
func (r *Report) Retire(ctx context.Context, steps []*drone.Step) error {
	r.stage.retiring.Store(true)
	defer r.stage.retiring.Store(false)
	r.Flush(ctx)
	for _, state := range steps {
		if step := r.step(state.Number); step != nil && ctx.Err() == nil {
			step.reportResult(ctx, *state)
		}
	}
	err := r.stage.checkGuard(ctx)
	if err == nil {
		r.setSteps(nil, false)
	}
	return err
}

// SetEarlierSteps says how many of the stage's steps on the server are those of earlier attempts. The caller's still count from 1.
func (r *Report) SetEarlierSteps(steps int) { r.stage.earlierSteps.Store(int64(steps)) }

// renumbered gives copies of the steps, with their numbers moved.
func renumbered(steps []*drone.Step, by int) (moved []*drone.Step) {
	for _, step := range steps {
		moved = append(moved, new(*step))
		moved[len(moved)-1].Number += by
	}
	return moved
}
