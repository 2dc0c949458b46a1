package record

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// Build is what people know a stage by. It is only shown.
type Build struct {
	Repo   string `json:"repo"`
	Number int64  `json:"number"`
	Event  string `json:"event,omitempty"`
	Ref    string `json:"ref,omitempty"`
	Author string `json:"author,omitempty"`
	// Link is the repository's page on the Drone server, or empty.
	Link string `json:"link,omitempty"`
}

// BuildOf takes the server's address as DRONE_BUILD_LINK does. The system may be nil.
func BuildOf(repo *drone.Repo, build *drone.Build, system *drone.System) Build {
	recorded := Build{Repo: repo.Slug, Number: build.Number, Event: build.Event, Ref: build.Ref, Author: build.Author}
	if system != nil && system.Host != "" {
		recorded.Link = system.Proto + "://" + system.Host + (&url.URL{Path: "/" + repo.Slug}).EscapedPath()
	}
	return recorded
}

// Summary shows a stage that has not ended. It lacks the runner and the node. Recorded is when the state was last known to be true.
func (s State) Summary(recorded, now time.Time) summary.Stage {
	return s.summary("", now).WithWait(recorded)
}

// FinalSummary shows a stage that has its result.
func (s State) FinalSummary(result Result, now time.Time) summary.Stage {
	stage := s.summary(result.Error, now)
	stage.Status, stage.Reason, stage.Ended = result.Status, result.Reason, now.UTC().Truncate(time.Second)
	if i := slices.IndexFunc(s.Steps, func(step Step) bool { return step.Result == result }); i >= 0 && result.Status == drone.StatusFailing {
		stage.Cause = cmp.Or(stage.Cause, fmt.Sprintf("step %s failed with exit code %d.\nIts log says why.", text.Quote(s.Steps[i].Name), result.ExitCode))
	}
	return stage
}

func (s State) summary(cause string, now time.Time) summary.Stage {
	build, key := s.Build, history.KeyOf(s.Build.Repo, s.Stage.Name, s.Stage.OS, s.Stage.Arch)
	stage := summary.Stage{
		ID: s.Stage.ID, Repo: build.Repo, Build: build.Number, Event: build.Event, Ref: build.Ref, Author: build.Author, Pipeline: key.Pipeline, Platform: key.Platform,
		Cause: cause, Accepted: cmp.Or(timeline.Moment(s.Arrived), momentOf(s.Stage.Started)).Time().UTC(), Attempt: s.Rerun.Attempt(), Timeline: s.Timeline(now),
	}
	if page := history.BuildURL(build.Link, build.Number); page != "" {
		stage.URL = fmt.Sprint(page, "/", max(s.Stage.Number, 1))
	}
	if s.Pod != nil {
		stage.Pod = s.Pod.Namespace + "/" + s.Pod.Name
	}
	if s.Sizes != nil {
		stage.Reserved = s.Sizes.ForCache(s.ColdCache).Total
	}
	for _, step := range s.Steps {
		stage.Steps = append(stage.Steps, step.summary(cause, len(s.Times.Phases) > 0))
	}
	return stage
}

func (s Step) summary(stageCause string, isTimed bool) summary.Step {
	step := summary.Step{Name: s.Name, Image: s.Image, Detached: s.Detached, Status: s.Result.Status, ExitCode: s.Result.ExitCode, Reserved: s.Reserved, Limit: s.Limit}
	// The Drone server has the first step as running while the stage waits for its pod.
	if isTimed && step.Status == drone.StatusRunning && s.Times.Turn == 0 {
		step.Status = drone.StatusPending
	}
	if s.Result.Error != stageCause {
		step.Cause = s.Result.Error
	}
	if use := s.Used; use != nil {
		step.Used = &summary.Use{CPU: use.CPU, CPUAtLeast: use.CPUAtLeast, Memory: use.Memory, MemoryAtLeast: use.MemoryAtLeast || use.Kills > 0 || s.Result.Reason == string(failure.OutOfMemory)}
	}
	return step
}
