package schedule

import (
	"slices"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// This file has a pod's requests follow its steps.

type (
	// Resize has the pod hold what its steps need from now on. Without Progress it stays as it is.
	Resize struct {
		action
		Progress []sizing.Progress
	}
	// SaveVerdicts writes the record where a successor would look for it, and gives the event Then if that succeeds. It runs beside the steps.
	SaveVerdicts struct {
		action
		Then VerdictsSaved
	}
)

// VerdictsSaved means that a successor would find so many verdicts on the steps of the pod of that number.
type VerdictsSaved struct{ Pod, Count int }

// resizing is what a pod has been told of its steps.
type resizing struct {
	// due is how far the steps have come, and told what the last Resize said.
	due, told     []sizing.Progress
	savedVerdicts int
}

// resize tells the pod of each change in how far its steps have come. A step that is over by a verdict, which its container
// need not show, could still be run by a successor. So the record must have it first, and until then the pod
// only grows. If that write fails, the next change tries again.
func (t *transition) resize() {
	if t.phase == done {
		return
	}
	state, progress := &t.pod.resizing, t.progress()
	changed, verdicts := !slices.Equal(progress, state.due), t.verdicts(progress)
	state.due = progress
	if verdicts > state.savedVerdicts {
		progress = onlyRunning(progress)
	}
	if !slices.Equal(progress, state.told) {
		state.told = progress
		t.do(Resize{Progress: progress})
	}
	if changed && verdicts > state.savedVerdicts && t.facts.Pod.IsResizable {
		t.do(SaveVerdicts{Then: VerdictsSaved{Pod: t.pod.number, Count: verdicts}})
	}
}

func (e VerdictsSaved) apply(t *transition) {
	if e.Pod == t.pod.number {
		t.pod.resizing.savedVerdicts = max(t.pod.resizing.savedVerdicts, e.Count)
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

// onlyRunning makes the steps that are over look as if they still waited.
func onlyRunning(progress []sizing.Progress) []sizing.Progress {
	running := make([]sizing.Progress, len(progress))
	for i, state := range progress {
		if state == sizing.Running {
			running[i] = state
		}
	}
	return running
}

// progress is nil before the steps run, and once the stage is about to end.
func (s State) progress() []sizing.Progress {
	if s.phase != running || s.interrupted || s.Record.Pod == nil || s.pod.gone {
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
	return progress
}
