// Package historytest makes up histories for benchmarks.
package historytest

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Full gives the history of a pipeline of 8 steps that has been built four times a day, for as long as anything is kept.
func Full(key history.Key, now time.Time) *history.Pipeline {
	const builds = 4 * (history.KeptDays + 1)
	p, r := history.New(key), rand.New(rand.NewPCG(1, 1))
	shownRandom := rand.New(rand.NewPCG(2, 2))
	for build := range int64(builds) {
		stage := history.Stage{
			Key: key, ID: 1_000_000 + build, Build: 1000 + build, Ended: now.Add(time.Duration(build+1-builds) * 6 * time.Hour),
			Reason: history.Passed, Disk: 300*quantity.MiB + r.Int64N(50*quantity.MiB),
		}
		for i := range 8 {
			step := history.Step{
				Name: fmt.Sprint("step-", i), Image: "golang", Reason: history.Passed,
				Run: need.Run{Elapsed: time.Duration(20+r.IntN(60)) * time.Second, Reserved: quantity.Amounts{CPU: 1000, Memory: quantity.GiB}, CPU: 400 + r.Int64N(400), Memory: 300*quantity.MiB + r.Int64N(100*quantity.MiB)},
			}
			step.Spent, step.Critical = timeline.Totals{timeline.Runner: time.Millisecond, timeline.Start: 50 * time.Millisecond, timeline.Work: step.Elapsed}, step.Elapsed
			stage.Spent = stage.Spent.Plus(step.Spent)
			step.Used = quantity.Amounts{CPU: step.CPU, Memory: step.Memory}.For(step.Elapsed)
			stage.Steps, stage.Used = append(stage.Steps, step), stage.Used.Plus(step.Used)
			stage.Reserved = stage.Reserved.Plus(step.Reserved.For(step.Elapsed))
		}
		stage.IfApplied, stage.IfUnwritten, stage.IfPeak = stage.Used.Plus(stage.Used), stage.Used.Plus(stage.Used), stage.Reserved
		stage.Link = "https://drone.example.com/octocat/hello"
		stage.Summary = summaryOf(stage, shownRandom)
		p.Add(stage)
	}
	return p
}

// summaryOf shows one stage in five as failed.
func summaryOf(stage history.Stage, r *rand.Rand) *summary.Stage {
	shown := &summary.Stage{
		ID: stage.ID, Repo: "octocat/hello", Build: stage.Build, Event: "push", Ref: "refs/heads/main", URL: history.BuildURL(stage.Link, stage.Build), Status: "success",
		Accepted: stage.Ended.Add(-stage.Spent.Sum()), Ended: stage.Ended, Pod: fmt.Sprintf("builds/drone-%x", r.Uint64()),
	}
	if stage.Build%5 == 0 {
		shown.Status, shown.Reason, shown.Cause = "failure", "step_failed", "step \"step-7\" failed with exit code 1."
	}
	at := timeline.At(shown.Accepted)
	for i, step := range stage.Steps {
		shown.Steps = append(shown.Steps, summary.Step{Name: step.Name, Image: step.Image, Status: "success", Reserved: step.Reserved, Used: &summary.Use{CPU: step.CPU, Memory: step.Memory}})
		for _, kind := range []timeline.Kind{timeline.Start, timeline.Work} {
			end := at.Add(step.Spent[kind] + time.Duration(r.IntN(100))*time.Millisecond)
			shown.Timeline.Spans, at = append(shown.Timeline.Spans, timeline.Span{Kind: kind, Step: i + 1, Name: step.Name, From: at, To: end, Critical: true}), end
		}
	}
	shown.Timeline.From, shown.Timeline.To = timeline.At(shown.Accepted), at
	return shown
}
