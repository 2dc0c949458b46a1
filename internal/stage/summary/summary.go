// Package summary is what the runner's pages and the stages command show of a stage, and
// the list of a pipeline's latest stages that its history keeps. It touches nothing.
package summary

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// The Status of a stage that has not ended. That of any other is the Drone server's word.
const (
	Waiting = "waiting"
	Running = "running"
)

// Stage has its secrets masked. The history stores it and the stages command prints it, so its keys cannot change.
type Stage struct {
	ID int64 `json:"id"`
	// Repo and all up to URL are empty until the runner has read the stage's details.
	Repo   string `json:"repo"`
	Build  int64  `json:"build"`
	Event  string `json:"event"`
	Ref    string `json:"ref"`
	Author string `json:"author"`
	// URL is the stage's page on the Drone server.
	URL      string `json:"url"`
	Pipeline string `json:"pipeline"`
	Platform string `json:"platform"`
	// FromFork is set only for a List, which stores it in the Mark.
	FromFork bool `json:"-"`

	Status string `json:"status"`
	// Reason is the name of the failure, and Cause the runner's sentences on it.
	Reason string `json:"reason,omitempty"`
	Cause  string `json:"cause,omitempty"`
	// Wait is nil unless the Status is Waiting.
	Wait     *Wait     `json:"wait,omitempty"`
	Accepted time.Time `json:"accepted"`
	Ended    time.Time `json:"ended,omitzero"`

	Runner string `json:"runner"`
	// Pod is as in NAMESPACE/NAME.
	Pod     string `json:"pod,omitempty"`
	Node    string `json:"node,omitempty"`
	Attempt int    `json:"attempt"`
	// Reserved is what the pod asked for when it was made.
	Reserved quantity.Amounts `json:"reserved"`
	// Steps and the Timeline's spans are left out where the history has no room for them.
	Steps    []Step            `json:"steps,omitempty"`
	Timeline timeline.Timeline `json:"timeline"`
}

// Wait is what keeps a stage from going on.
type Wait struct {
	Kind  timeline.Kind `json:"kind"`
	Since time.Time     `json:"since"`
	// Step is empty where the whole stage waits.
	Step   string `json:"step,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Step is a step of a stage's last attempt.
type Step struct {
	Name     string `json:"name"`
	Image    string `json:"image"`
	Detached bool   `json:"detached,omitempty"`
	Status   string `json:"status"`
	ExitCode int    `json:"exit_code,omitempty"`
	// Cause is empty where it is the stage's.
	Cause    string           `json:"cause,omitempty"`
	Reserved quantity.Amounts `json:"reserved,omitzero"`
	Limit    quantity.Amounts `json:"limit,omitzero"`
	// Used is nil until the step has ended, and if it was not measured.
	Used *Use `json:"used,omitempty"`
}

// Use is what a step needed. A negative figure was not measured.
type Use struct {
	CPU           int64 `json:"cpu_millicores"`
	CPUAtLeast    bool  `json:"cpu_at_least,omitempty"`
	Memory        int64 `json:"memory_bytes"`
	MemoryAtLeast bool  `json:"memory_at_least,omitempty"`
}

// Is reports whether both are of the same stage. The ID alone does not tell, as a new database uses it again.
func (s Stage) Is(other Stage) bool {
	isUnread := s.Repo == "" || other.Repo == ""
	return s.ID == other.ID && (s.Accepted.Equal(other.Accepted) || !isUnread && s.Repo == other.Repo && s.Build == other.Build)
}

// HasEnded reports whether the stage has its result.
func (s Stage) HasEnded() bool { return !s.Ended.IsZero() }

// HasFailed reports whether the stage has ended, and has neither passed nor been cancelled.
func (s Stage) HasFailed() bool { return s.HasEnded() && s.Outcome().IsFailure() }

// HasDetails reports whether the stage has any step or span.
func (s Stage) HasDetails() bool { return len(s.Steps) > 0 || len(s.Timeline.Spans) > 0 }

func (s Stage) withoutDetails() Stage {
	s.Steps, s.Timeline.Spans = nil, nil
	return s
}

// isRoutine reports whether a wait is no more than every stage has, of the runner's own work or for its containers.
func isRoutine(kind timeline.Kind, length time.Duration) bool {
	return (kind.IsOverhead() || kind == timeline.Start) && length < 10*time.Second
}

// WithWait gives a stage that has not ended its Status and its Wait, by a Timeline that was recorded at the given time.
// A routine wait has most likely ended since then, so only what was recorded of it counts.
func (s Stage) WithWait(recorded time.Time) Stage {
	span, waits := s.Timeline.Waiting()
	if !waits || isRoutine(span.Kind, recorded.Sub(span.From.Time())) {
		s.Status = Running
		return s
	}
	s.Status, s.Wait = Waiting, &Wait{Kind: span.Kind, Since: span.From.Time().UTC(), Step: span.Name, Detail: detailOf(span)}
	return s
}
