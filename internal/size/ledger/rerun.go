package ledger

import (
	"slices"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// Cost sums up the present pod alone, which the stage has lost.
func (s Stage) Cost() *record.Cost {
	s.Earlier = nil
	totals, killed := s.History(), s.Shortage.Resource == ""
	cost := &record.Cost{
		Total: s.Sizes.Total, Reserved: totals.Reserved, Used: totals.Used, IfApplied: totals.IfApplied, IfUnwritten: totals.IfUnwritten, IfPeak: totals.IfPeak,
		Lacked: s.Shortage.Resource, DiskTooSmall: totals.DiskTooSmall,
	}
	for i, sized := range s.Sizes.Steps {
		if size := s.tooSmall(i); size > 0 {
			cost.Lacked = quantity.Memory
			cost.Evicted = append(cost.Evicted, record.Evicted{Name: sized.Name, Image: sized.Image, Clone: sized.Clone, Memory: size, Killed: killed})
		}
	}
	if cost.Lacked == quantity.Memory && len(cost.Evicted) == 0 && !s.Shortage.ReachesBeyond(s.isStep) {
		cost.Lacked = "" // another pod was at fault
	}
	return cost
}

// tooSmall gives the memory that a step needs more than, if it was beyond its request when its node ran out. Otherwise it gives 0.
// That is the request with which it began, as the next pod would begin with it too, however far this one had grown.
func (s Stage) tooSmall(i int) int64 {
	if !s.ran(i) {
		return 0
	}
	run, result := s.Step(i+1).Run, s.Steps[i].Result
	stoppedForKill := result.Status == drone.StatusKilled && result.Reason == string(failure.StepFailed)
	switch {
	case run.Quality == need.KilledAtLimit:
		return 0
	case stoppedForKill && run.Memory > run.Reserved.Memory:
		return max(run.Memory, run.TooSmall)
	}
	return run.TooSmall
}

func (s Stage) isStep(container string) bool {
	return slices.ContainsFunc(s.Steps, func(step record.Step) bool { return step.Container == container })
}

// TooSmall gives the sizes that a stage's next pod has to exceed.
func TooSmall(earlier []record.Cost) (sizes sizing.TooSmall) {
	for _, cost := range earlier {
		sizes.Pod.Storage = max(sizes.Pod.Storage, cost.DiskTooSmall)
		if cost.Lacked == quantity.Memory && len(cost.Evicted) == 0 {
			sizes.Pod.Memory = max(sizes.Pod.Memory, cost.Total.Memory)
		}
		for _, step := range cost.Evicted {
			if sizes.Steps == nil {
				sizes.Steps = map[string]int64{}
			}
			sizes.Steps[step.Name] = max(sizes.Steps[step.Name], step.Memory)
		}
	}
	return sizes
}

// withEarlier adds the lost pods to a stage's figures. Each step still counts as one run.
func (s Stage) withEarlier(out history.Stage) history.Stage {
	for _, cost := range s.Earlier {
		out.Reserved, out.Used = out.Reserved.Plus(cost.Reserved), out.Used.Plus(cost.Used)
		out.IfApplied, out.IfUnwritten, out.IfPeak = out.IfApplied.Plus(cost.IfApplied), out.IfUnwritten.Plus(cost.IfUnwritten), out.IfPeak.Plus(cost.IfPeak)
		out.DiskTooSmall = max(out.DiskTooSmall, cost.DiskTooSmall)
		for _, step := range cost.Evicted {
			i := slices.IndexFunc(out.Steps, func(run history.Step) bool { return run.Name == step.Name })
			if i < 0 { // the last attempt did not get so far
				i, out.Steps = len(out.Steps), append(out.Steps, s.evictedRun(step))
			}
			run := &out.Steps[i]
			if step.Memory > run.TooSmall {
				run.Quality, run.TooSmall = need.KilledByNode, step.Memory
			}
		}
	}
	return out
}

// evictedRun stands for a run in a lost pod. It has the present pod's sizes, as it would if it had run again.
func (s Stage) evictedRun(step record.Evicted) history.Step {
	run := history.Step{Name: step.Name, Image: step.Image, Clone: step.Clone, Reason: string(failure.Evicted), Run: need.Run{CPU: -1, Memory: -1}}
	if step.Killed {
		run.Reason = string(failure.OutOfMemory)
	}
	for _, sized := range s.Sizes.Steps {
		if sized.Name == step.Name {
			run.Written, run.Reserved, run.Limit = sized.OwnRequest, sized.Unscaled, sized.Limit
		}
	}
	return run
}
