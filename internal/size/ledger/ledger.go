// Package ledger draws up what a stage reserved and used: for the runner's log, its metrics and the history. It touches nothing.
package ledger

import (
	"cmp"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/origin"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// Stage is all that is known of a stage so far.
type Stage struct {
	Steps []record.Step
	// Sizes has an entry for each of Steps, or none where a stage that was taken over no longer compiles.
	Sizes sizing.Result
	Times Times
	// Held is what the pod has reserved. It is zero where this runner has not seen all of that, and the sizes then stand in.
	Held quantity.OverTime
	// Releases means that the pod's requests fall as its steps end.
	Releases bool
	Shortage failure.Shortage
	// Earlier has the pods that the stage lost before this one.
	Earlier []record.Cost
}

// Teaches reports whether a build may change what later builds reserve. Anybody can open a pull request.
func Teaches(build *drone.Build) bool { return !origin.IsPullRequest(build) }

// leastDiskTooSmall lets a pod that reserved no disk get some after an eviction.
const leastDiskTooSmall = 512 * quantity.MiB

// History gives the stage's figures. The caller adds which stage it is, and how it ended.
func (s Stage) History() history.Stage {
	out := history.Stage{Disk: -1}
	for i, step := range s.Steps {
		if !s.ran(i) || i >= len(s.Sizes.Steps) {
			continue
		}
		run := s.run(i)
		out.Steps, out.Used = append(out.Steps, run), out.Used.Plus(run.Used)
		if !s.Sizes.WorkspaceOnClaim() {
			out.Disk = max(out.Disk, useOf(step).Workspace)
		}
	}
	if s.Shortage.Resource == quantity.Storage {
		out.DiskTooSmall = max(s.Sizes.Total.Storage, out.Disk, leastDiskTooSmall)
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
	out.IfUnwritten = instead(unwrite)
	return s.withEarlier(out)
}

// unwrite removes the requests for which the history has a figure.
func unwrite(in *sizing.Input) {
	in.Learn = sizing.Apply
	for i, step := range in.Steps {
		for _, r := range quantity.Resources() {
			if step.Learned.Request.Get(r) > 0 {
				in.Steps[i].Request.Set(r, 0)
			}
		}
	}
}

// ran is false of a step that was skipped, and of one that showed as running while its pod never began.
func (s Stage) ran(i int) bool {
	result := s.Steps[i].Result
	return result.IsOver() && result.Status != drone.StatusSkipped && !s.Times.Placed.IsZero()
}

func useOf(step record.Step) record.Use { return *cmp.Or(step.Used, new(record.Unmeasured())) }

func (s Stage) elapsed(i int) time.Duration {
	began, ended := s.Times.span(i, s.Steps[i].Result)
	// The metrics API sees only a part of a container's life, and a killed step's last report is not its end.
	return max(time.Duration(useOf(s.Steps[i]).Elapsed)*time.Millisecond, ended.Sub(began), 0)
}

func reasonOf(result record.Result) string { return cmp.Or(result.Reason, string(failure.None)) }

func (s Stage) run(i int) history.Step {
	step, sized, use := s.Steps[i], s.Sizes.Steps[i], useOf(s.Steps[i])
	run := history.Step{
		Name: step.Name, Image: sized.Image, Clone: sized.Clone, Detached: step.Detached, Elapsed: s.elapsed(i), Reason: reasonOf(step.Result),
		Written: sized.OwnRequest, Reserved: sized.Unscaled, Limit: sized.Limit,
		CPU: use.CPU, Memory: use.Memory, TooSmall: s.tooSmall(i),
		// The containers that a privileged step starts are outside its cgroup.
		CPUAtLeast: use.CPUAtLeast || sized.Privileged, MemoryAtLeast: use.MemoryAtLeast || sized.Privileged,
	}
	run.Used = quantity.Amounts{Memory: max(use.Memory, 0)}.For(run.Elapsed)
	run.Used.CoreSeconds = float64(max(use.CPUTime, 0)) / 1000
	return run
}

// A kill does not say whether it was at the limit, or the node's. Since its last sample
// a step may have grown by this factor, or to this size. A limit beyond both is taken for not reached.
const unseenFactor, unseenMemory = 4, quantity.GiB

// tooSmall gives the memory that a step is known to need more than, or 0.
func (s Stage) tooSmall(i int) int64 {
	step, sized, use := s.Steps[i], s.Sizes.Steps[i], useOf(s.Steps[i])
	had := max(sized.Unscaled.Memory, use.Memory)
	switch using, named := s.Shortage.Using[step.Container]; {
	case step.Result.Reason == string(failure.OutOfMemory), use.Kills > 0:
		if limit := sized.Limit.Memory; limit > 0 && limit <= max(had*unseenFactor, unseenMemory) {
			return limit
		}
		return had
	case step.Result.Reason != string(failure.Evicted), s.Shortage.Resource != quantity.Memory:
		return 0
	case named, len(s.Shortage.Using) == 0:
		return max(had, using)
	}
	return 0
}
