// Package ledger adds up what a stage reserved and used: for the runner's log, its metrics and the history. It touches nothing.
package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Stage is all that is known of a stage so far.
type Stage struct {
	Steps []record.Step
	// Sizes has an entry for each of Steps, or none where a stage that was taken over no longer compiles.
	Sizes    sizing.Result
	Timeline timeline.Timeline
	// Started is when the first step of any attempt ran, or 0.
	Started timeline.Moment
	// Placed is when the last pod got its node, or zero. Kubernetes gives whole seconds.
	Placed time.Time
	// Held is what the pod has reserved. It is zero where this runner has not seen all of that, and the sizes then stand in.
	Held quantity.OverTime
	// Shrinks means that the pod's requests fall as its steps end.
	Shrinks bool
	// Failed means that the stage has ended, and has not passed.
	Failed   bool
	Shortage failure.Shortage
	// Earlier has the pods that the stage lost before this one.
	Earlier []record.Cost
}

// History gives the stage's figures. The caller adds which stage it is, and how it ended.
func (s Stage) History() history.Stage {
	out := history.Stage{Disk: s.Disk().Total(), Spent: s.Timeline.Totals()}
	for i := range s.Steps {
		if !s.ran(i) || i >= len(s.Sizes.Steps) {
			continue
		}
		run := s.historyStep(i)
		out.Steps, out.Used = append(out.Steps, run), out.Used.Plus(run.Used)
	}
	if s.Shortage.Resource == quantity.Storage {
		out.DiskTooSmall = need.DiskTooSmall(s.Sizes.Total.Storage, out.Disk)
	}
	modelled := s.reservation(s.Sizes)
	out.Reserved = cmp.Or(s.Held, modelled)
	instead := func(change func(*sizing.Input)) quantity.OverTime {
		other, err := s.Sizes.Under(change)
		if err != nil || len(s.Sizes.Steps) == 0 {
			return out.Reserved
		}
		return scaled(out.Reserved, s.reservation(other), modelled)
	}
	out.IfApplied = instead(func(in *sizing.Input) { in.Learn = sizing.Apply })
	out.IfPeak = instead(func(in *sizing.Input) { in.Reserve = sizing.Peak })
	out.IfUnwritten = instead(removeWritten)
	return s.withEarlier(out)
}

// Disk gives what the steps have taken of their node's disk.
func (s Stage) Disk() need.Disk {
	var uses []need.Use
	for i, step := range s.Steps {
		if s.ran(i) && i < len(s.Sizes.Steps) {
			uses = append(uses, useOf(step))
		}
	}
	return need.DiskOf(uses, s.Sizes.WorkspaceOnClaim())
}

// removeWritten removes the requests for which the history has a figure.
func removeWritten(in *sizing.Input) {
	in.Learn = sizing.Apply
	for i, step := range in.Steps {
		for _, r := range quantity.Resources() {
			if step.Learned.Request.Get(r) > 0 {
				in.Steps[i].Request.Set(r, 0)
			}
		}
	}
}

// ran reports whether a step was run. The first step shows as running even while its pod has no node.
func (s Stage) ran(i int) bool {
	result := s.Steps[i].Result
	return result.IsOver() && result.Status != drone.StatusSkipped && !s.Placed.IsZero()
}

func useOf(step record.Step) need.Use { return *cmp.Or(step.Used, new(need.Unmeasured())) }

func (s Stage) elapsed(i int) time.Duration {
	began, ended := s.span(i)
	if s.Steps[i].Open != nil {
		ended = began // only its launcher knows for how long it ran
	}
	// The metrics API sees only a part of a container's life, and a killed step's last report is not its end.
	return max(time.Duration(useOf(s.Steps[i]).Elapsed)*time.Millisecond, ended.Sub(began), 0)
}

func reasonOf(result record.Result) string { return cmp.Or(result.Reason, string(failure.None)) }

// Step gives what a step that has ended used and needed. Steps count from 1, and the stage must have its sizes.
func (s Stage) Step(number int) usage.Step {
	i := number - 1
	step, sized := s.Steps[i], s.Sizes.Steps[i]
	facts := need.Facts{
		Use: useOf(step), Elapsed: s.elapsed(i), Reserved: sized.Unscaled, Limit: sized.Limit, Privileged: sized.Privileged,
		Completed: reasonOf(step.Result) == string(failure.None) && step.Result.Status == drone.StatusPassing && (!step.Detached || s.ranInFull()),
		OOMKilled: step.Result.Reason == string(failure.OutOfMemory),
	}
	if step.Result.Reason == string(failure.Evicted) && s.Shortage.Resource == quantity.Memory {
		facts.Evicted, facts.EvictedAt = true, s.Shortage.Using[step.Container]
	}
	return usage.Step{Sized: sized, Use: facts.Use, Run: facts.Run()}
}

// ranInFull reports whether the steps are over, and nothing has cut them short.
// A service passes even if the steps that would have loaded it never ran.
func (s Stage) ranInFull() bool {
	return !s.Failed && !slices.ContainsFunc(s.Steps, func(step record.Step) bool {
		switch step.Result.Status {
		case drone.StatusPassing, drone.StatusSkipped:
			return false
		case drone.StatusFailing:
			return !step.Detached && plan.OnFail(step.OnFail) != plan.FailIgnore
		}
		return !step.Detached
	})
}

func (s Stage) historyStep(i int) history.Step {
	step := s.Step(i + 1)
	used := quantity.Amounts{Memory: max(step.Use.Memory, 0) + step.Run.Files}.For(step.Run.Elapsed)
	used.CoreSeconds = float64(max(step.Use.CPUTime, 0)) / 1000
	spent, critical := s.spent(i + 1)
	return history.Step{
		Run: step.Run, Name: s.Steps[i].Name, Image: step.Sized.Image, Clone: step.Sized.Clone,
		Reason: reasonOf(s.Steps[i].Result), Written: step.Sized.OwnRequest, Used: used, Spent: spent, Critical: critical,
	}
}
