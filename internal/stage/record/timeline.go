package record

import (
	"cmp"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Timeline says where the stage's time has gone. Now matters only if the stage has not ended.
func (s State) Timeline(now time.Time) timeline.Timeline {
	s = s.WithTimes(timeline.At(now))
	steps := make([]timeline.Step, len(s.Steps))
	for i, step := range s.Steps {
		steps[i] = timeline.Step{
			StepLog: step.Times, Name: step.Name, After: step.After, Detached: step.Detached, Checked: step.ReadyWithin > 0, Over: step.Result.IsOver(),
		}
		if step.Open != nil {
			steps[i].Opened = momentOf(step.Open.Since)
		}
		if step.Used != nil {
			steps[i].Waited, steps[i].Throttled = time.Duration(step.Used.Waited)*time.Millisecond, time.Duration(step.Used.Throttled)*time.Millisecond
			steps[i].CPUTime = time.Duration(step.Used.CPUTime) * time.Millisecond
		}
	}
	return timeline.Build(s.Times, steps, timeline.At(now))
}

// Accepted begins the Times of a stage that got its Lease at one moment, and the server's consent, as this row, at another.
// The time in the queue is measured on the server's clock alone, which need not agree with the runner's.
func (s State) Accepted(row drone.Stage, leased, now timeline.Moment) State {
	arrived, offered := timeline.Moment(s.Arrived), offeredAt(s.Stage)
	if from := now - (momentOf(row.Updated) - offered); offered != 0 && from < arrived {
		s.Times = s.Times.Enter(timeline.Queue, from, "")
	}
	s.Times = s.Times.Enter(timeline.API, arrived, "").Enter(timeline.Pipeline, leased, "")
	return s
}

// WithTimes gives a state that has no Times those that the rest of it shows.
// That is a stage that no server has given, one that has yet to be Accepted, or one of a format before 6.
func (s State) WithTimes(now timeline.Moment) State {
	if len(s.Times.Phases) > 0 {
		return s
	}
	arrived := timeline.Moment(s.Arrived)
	if len(s.Steps) > 0 { // format 1 has only the server's word
		arrived = cmp.Or(arrived, momentOf(s.Stage.Started))
	}
	arrived = cmp.Or(arrived, now)
	s.Times = s.Times.Enter(timeline.Runner, arrived, "")
	if s.Queue != "" {
		s.Times = s.Times.Enter(timeline.Quota, arrived, "")
	}
	// The first step shows as running while the stage still waits.
	hasRunStep := slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Result.IsOver() && step.Result.Status != drone.StatusSkipped })
	if !hasRunStep {
		return s
	}
	s.Times, s.Steps = s.Times.Enter(timeline.Work, arrived, ""), slices.Clone(s.Steps)
	for i, step := range s.Steps {
		if started := momentOf(step.Result.Started); step.Result.Status != drone.StatusSkipped {
			s.Steps[i].Times = timeline.StepLog{Turn: started, Began: started, Ready: started, Ended: momentOf(step.Result.Stopped)}
		}
	}
	return s
}

// offeredAt is when the Drone server had a stage ready, or 0 for one that a person has approved. An approval
// raises only the row's version, and the wait for it must not pass for one in the queue.
func offeredAt(row drone.Stage) timeline.Moment {
	if row.Version > 1 && row.Updated == row.Created {
		return 0
	}
	return momentOf(row.Updated)
}

func momentOf(unixSeconds int64) timeline.Moment { return timeline.Moment(unixSeconds * 1000) }
