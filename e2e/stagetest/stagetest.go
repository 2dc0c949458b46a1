// Package stagetest makes up stages, for tests and pictures of the runner's pages. They are made from records, as real ones are.
package stagetest

import (
	"context"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/overview"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Source is an overview.Source.
type Source struct {
	Stages []summary.Stage
	Gaps   []report.Problem
}

// Of gives a source of stages, ended or not.
func Of(stages ...summary.Stage) *Source { return &Source{Stages: stages} }

// Live gives those that have not ended.
func (s *Source) Live(context.Context, time.Time) overview.Live {
	live := overview.Live{Gaps: s.Gaps}
	for _, stage := range s.Stages {
		if !stage.HasEnded() {
			live.Stages = append(live.Stages, stage)
		}
	}
	return live
}

// Ended gives all others that are wanted.
func (s *Source) Ended(_ context.Context, _ int, wanted overview.Filter) (ended []summary.Stage, _ []report.Problem) {
	for _, stage := range s.Stages {
		if stage.HasEnded() && wanted(stage.Repo, stage.Mark()) {
			ended = append(ended, stage)
		}
	}
	return ended, nil
}

// Length is how long a stage takes that has ended.
const Length = 200 * time.Second

// Kill is the cause of a stage that was Killed.
const Kill = "step \"test\" was killed: it ran out of memory at its limit of 1GiB, which the pipeline sets.\nRaise it: resources: {limits: {memory: 2GiB}}"

func accepted(id int64, repo string, at time.Time) record.State {
	state := record.State{
		Stage: drone.Stage{ID: id, Number: 1, Name: "default"}, Arrived: at.UnixMilli(),
		Build: record.BuildOf(&drone.Repo{Slug: repo}, &drone.Build{Number: 100 + id, Event: "push", Ref: "refs/heads/main", Author: "octocat"}, &drone.System{Proto: "https", Host: "drone.example.com"}),
		Sizes: &record.Sizes{Total: quantity.Amounts{CPU: 2500, Memory: 2 * quantity.GiB}},
	}
	add := func(name, image string, cpu, mib int64, after ...int) {
		state.Steps = append(state.Steps, record.Step{
			Name: name, Image: image, After: after, Reserved: quantity.Amounts{CPU: cpu, Memory: mib * quantity.MiB}, Result: record.Result{Status: drone.StatusPending},
		})
	}
	add("clone", "drone/git", 100, 64)
	add("database", "postgres:17", 200, 512, 1)
	add("lint", "golangci/golangci-lint", 700, 700, 1)
	add("test", "golang:1.26", 1500, 768, 2)
	state.Steps[1].Detached, state.Steps[1].ReadyWithin, state.Steps[3].Limit.Memory = true, 60_000, quantity.GiB
	state.Times = state.Times.Enter(timeline.Runner, timeline.At(at), "")
	return state
}

// Waiting has had no pod since some time ago.
func Waiting(id int64, repo string, kind timeline.Kind, detail string, since, now time.Time) summary.Stage {
	state := accepted(id, repo, since)
	state.Times = state.Times.Enter(kind, timeline.At(since), detail)
	return state.Summary(now, now)
}

// testing has waited 40 s for a node and 20 s for images. The steps up to the test have taken 30 s, and lint is over.
func testing(id int64, repo string, at time.Time) record.State {
	state := accepted(id, repo, at)
	second := func(n int) timeline.Moment { return timeline.At(at).Add(time.Duration(n) * time.Second) }
	state.Pod = &record.PodName{Namespace: "builds", Name: "drone-k3x7q2m5v4n6b2c7z5w3"}
	state.Times = state.Times.Enter(timeline.Node, second(0), "0/12 nodes are available: 12 Insufficient memory.").Enter(timeline.Image, second(40), "").Enter(timeline.Work, second(60), "")
	passed, running := record.Result{Status: drone.StatusPassing}, record.Result{Status: drone.StatusRunning}
	steps := state.Steps
	steps[0].Result, steps[0].Times = passed, timeline.StepLog{Turn: second(60), Began: second(60), Ended: second(70)}
	steps[1].Result, steps[1].Times = running, timeline.StepLog{Turn: second(70), Began: second(70), Ready: second(90)}
	steps[2].Result, steps[2].Times = passed, timeline.StepLog{Turn: second(70), Began: second(78), Ended: second(130), Pull: "waiting for image golangci/golangci-lint"}
	steps[3].Result, steps[3].Times = running, timeline.StepLog{Turn: second(90), Began: second(90)}
	steps[0].Used, steps[2].Used = &record.Use{CPU: 60, Memory: 12 * quantity.MiB}, &record.Use{CPU: 900, Memory: 410 * quantity.MiB, Waited: 9000}
	return state
}

// Running has been in its last step for a minute.
func Running(id int64, repo string, now time.Time) summary.Stage {
	return testing(id, repo, now.Add(-150*time.Second)).Summary(now, now)
}

// Passed has ended at the given time.
func Passed(id int64, repo string, at time.Time) summary.Stage {
	return ended(id, repo, at, record.Result{Status: drone.StatusPassing, Reason: string(failure.None)}, 700)
}

// Killed has run out of memory in its last step.
func Killed(id int64, repo string, at time.Time) summary.Stage {
	return ended(id, repo, at, record.Result{Status: drone.StatusFailing, ExitCode: 137, Reason: string(failure.OutOfMemory), Error: Kill}, 1024)
}

// Failed has only an exit code.
func Failed(id int64, repo string, at time.Time) summary.Stage {
	return ended(id, repo, at, record.Result{Status: drone.StatusFailing, ExitCode: 2, Reason: string(failure.StepFailed)}, 300)
}

func ended(id int64, repo string, at time.Time, result record.Result, mib int64) summary.Stage {
	state, end := testing(id, repo, at.Add(-Length)), timeline.At(at)
	database, test := &state.Steps[1], &state.Steps[3]
	state.Times.Ended, database.Times.Ended, test.Times.Ended = end, end, end
	database.Result.Status, test.Result, test.Used = drone.StatusPassing, result, &record.Use{CPU: 1400, Memory: mib * quantity.MiB}
	stage := state.FinalSummary(result, at)
	stage.Runner, stage.Node = "drone-runner-kube-6d8f9c7b5-x2lqp", "ip-10-0-3-17.eu-west-1.compute.internal"
	return stage
}
