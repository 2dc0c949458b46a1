package historytest

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Size gives millicores and MiB.
func Size(cpu, mebibytes int64) quantity.Amounts {
	return quantity.Amounts{CPU: cpu, Memory: mebibytes * quantity.MiB}
}

// Step gives a step that passed, with a request of its own. A negative use was not measured.
func Step(name string, elapsed time.Duration, request, used quantity.Amounts) history.Step {
	known := quantity.Amounts{CPU: max(used.CPU, 0), Memory: max(used.Memory, 0)}
	return history.Step{
		Name: name, Image: "alpine", Reason: history.Passed, Written: request, Used: known.For(elapsed),
		Spent: timeline.Totals{timeline.Work: elapsed}, Critical: elapsed,
		Run: need.Run{Elapsed: elapsed, Reserved: request, CPU: used.CPU, Memory: used.Memory},
	}
}

// Killed gives the step as it ends at a memory limit.
func Killed(step history.Step, limit int64) history.Step {
	step.Reason, step.Limit.Memory, step.TooSmall, step.Memory = string(failure.OutOfMemory), limit, limit, limit
	step.Quality = need.KilledAtLimit
	step.Used.ByteSeconds = float64(limit) * step.Elapsed.Seconds()
	return step
}

// Stage gives a push whose steps ran one after the other, in a pod that held each request until its step ended.
// No setting would change that pod.
func Stage(repo string, ended time.Time, steps ...history.Step) history.Stage {
	stage := history.Stage{
		Key:   history.Key{Repo: repo, Pipeline: "default", Platform: "linux/amd64"},
		Ended: ended, Reason: history.Passed, Disk: -1, Steps: steps,
		Reserved: held(steps, func(s history.Step) quantity.Amounts { return s.Reserved }),
	}
	for _, step := range steps {
		stage.Used, stage.Spent = stage.Used.Plus(step.Used), stage.Spent.Plus(step.Spent)
		if step.Reason != history.Passed {
			stage.Reason = step.Reason
		}
	}
	stage.IfApplied, stage.IfUnwritten, stage.IfPeak = stage.Reserved, stage.Reserved, stage.Reserved
	return stage
}

func held(steps []history.Step, request func(history.Step) quantity.Amounts) (sum quantity.OverTime) {
	var end time.Duration
	for _, step := range steps {
		end += step.Elapsed
		sum = sum.Plus(request(step).For(end))
	}
	return sum
}

func heldAtPeak(steps []history.Step) (sum quantity.OverTime) {
	var peak quantity.Amounts
	for i := len(steps) - 1; i >= 0; i-- {
		peak = quantity.Amounts{CPU: max(peak.CPU, steps[i].Reserved.CPU), Memory: max(peak.Memory, steps[i].Reserved.Memory)}
		sum = sum.Plus(peak.For(steps[i].Elapsed))
	}
	return sum
}
