package overview

import (
	"maps"
	"slices"
	"sync"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

// Held is a stage that this runner holds.
type Held interface {
	// Summary must be safe to call while the stage runs.
	Summary() summary.Stage
}

// Own is what only this runner knows: its stages as they stand this moment, which a Lease has a little
// later or never, and those that have ended and are in no history. The zero Own is ready, and safe for concurrent use.
type Own struct {
	mu       sync.Mutex
	held     map[Held]bool
	unstored summary.List
}

// Hold lists a stage until release is called.
func (o *Own) Hold(stage Held) (release func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.held == nil {
		o.held = map[Held]bool{}
	}
	o.held[stage] = true
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.held, stage)
	}
}

// Keep takes a stage that has ended, and that the history has not taken.
func (o *Own) Keep(stage summary.Stage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unstored = o.unstored.With(stage)
}

func (o *Own) live() (stages []summary.Stage) {
	o.mu.Lock()
	held := slices.Collect(maps.Keys(o.held))
	o.mu.Unlock()
	for _, stage := range held {
		stages = append(stages, stage.Summary())
	}
	return stages
}

func (o *Own) ended(wanted Filter) []summary.Stage {
	o.mu.Lock()
	list := o.unstored
	o.mu.Unlock()
	stages := list.Stages(func(summary.Mark) bool { return true })
	return slices.DeleteFunc(stages, func(stage summary.Stage) bool { return !wanted(storedName(stage.Repo), stage.Mark()) })
}
