package schedule

import (
	"slices"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// release tells the pod of each change in how far its steps have come.
func (t *transition) release() {
	if progress := t.releasable(); t.phase != done && !slices.Equal(progress, t.released) {
		t.released = progress
		t.do(Release{Progress: progress, Verdicts: t.verdicts(progress)})
	}
}

// verdicts counts the steps that were skipped, or failed with a cause, such as an image that did not come.
func (s State) verdicts(progress []sizing.Progress) (count int) {
	for i, state := range progress {
		if state == sizing.Skipped || state == sizing.Ended && s.Record.Steps[i].Result.Error != "" {
			count++
		}
	}
	return count
}

// releasable is nil while no step is over, and once the stage is about to end.
func (s State) releasable() []sizing.Progress {
	if s.phase != running || s.interrupted || s.Record.Pod == nil || s.podGone {
		return nil
	}
	progress := make([]sizing.Progress, len(s.steps))
	for i, step := range s.Record.Steps {
		switch {
		case step.Result.Status == drone.StatusSkipped:
			progress[i] = sizing.Skipped
		case step.Result.IsOver():
			progress[i] = sizing.Ended
		case s.steps[i].followed:
			progress[i] = sizing.Running
		}
	}
	if !slices.ContainsFunc(progress, sizing.Progress.IsOver) {
		return nil
	}
	return progress
}
