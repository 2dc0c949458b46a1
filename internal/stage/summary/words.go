package summary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// This file has the words that a page and a terminal share. They may hold any text of a pipeline's.

// Name is that of the stage's build.
func (s Stage) Name() string {
	if s.Repo == "" {
		return fmt.Sprint("Stage ", s.ID)
	}
	return fmt.Sprintf("%s #%d", s.Repo, s.Build)
}

// Trigger is as in "push, main", or empty.
func (s Stage) Trigger() string {
	ref := strings.TrimPrefix(strings.TrimPrefix(s.Ref, "refs/heads/"), "refs/tags/")
	if parts := strings.Split(s.Ref, "/"); s.Event == drone.EventPullRequest && len(parts) == 4 {
		return "pull request " + parts[2]
	}
	return strings.Trim(s.Event+", "+ref, ", ")
}

// Result is one word for the stage's Status.
func (s Stage) Result() string {
	switch reason := failure.Reason(s.Reason); {
	case reason.IsServersOrder():
		return "cancelled"
	case reason == failure.Timeout:
		return "timed out"
	}
	return resultOf(s.Status)
}

// Result is one word for the step's Status.
func (s Step) Result() string { return resultOf(s.Status) }

func resultOf(status string) string {
	switch status {
	case drone.StatusPassing:
		return "passed"
	case drone.StatusFailing:
		return "failed"
	case drone.StatusKilled:
		return "stopped"
	}
	return status
}

// HasFailed reports whether the step has, also if its stage ignores that.
func (s Step) HasFailed() bool {
	return s.Status == drone.StatusFailing || s.Status == drone.StatusError
}

// Headline is the Cause without its cure.
func (s Stage) Headline() string {
	first, _, _ := strings.Cut(s.Cause, "\n")
	return first
}

// Progress says which steps run, and how many are over.
func (s Stage) Progress() string {
	var running []string
	var over, all int
	for _, step := range s.Steps {
		switch {
		case step.Detached:
			continue
		case step.Status == drone.StatusRunning:
			running = append(running, text.Label(step.Name))
		case step.Status != drone.StatusPending:
			over++
		}
		all++
	}
	const named = 3
	switch {
	case len(running) > named:
		running = append(running[:named], fmt.Sprint("and ", len(running)-named, " more"))
	case over > 0 && over == all:
		return "ending"
	case over == 0 && len(running) == 0:
		return "starting"
	case len(running) == 0:
		return fmt.Sprintf("%d of %d steps done", over, all)
	}
	return fmt.Sprintf("%s (%d of %d done)", strings.Join(running, ", "), over, all)
}

// minNotable is the shortest wait that is worth any words.
const minNotable = time.Second

// LongestWait is as in "12s for a node", or empty if none is worth telling.
func (s Stage) LongestWait() string {
	totals := s.Timeline.Totals()
	waits := slices.DeleteFunc(totals.Waits(), func(kind timeline.Kind) bool {
		return totals[kind] < max(minNotable, totals.Sum()/10) || isRoutine(kind, totals[kind])
	})
	if len(waits) == 0 {
		return ""
	}
	return describeWait(waits[0], totals[waits[0]])
}

// TimeSplit is a sentence on the work and the waits of the critical path, or empty if no step has run.
func (s Stage) TimeSplit() string {
	totals := s.Timeline.Totals()
	work := totals[timeline.Work]
	if work == 0 {
		return ""
	}
	split := fmt.Sprintf("The steps' work took %s, and waits took %s", timeline.Format(work), timeline.Format(totals.Sum()-work))
	if longest := s.LongestWait(); longest != "" {
		return split + ", with " + longest + "."
	}
	return split + "."
}

// detailOf leaves out what the span's kind says already.
func detailOf(span timeline.Span) string {
	return strings.TrimPrefix(span.Detail, "waiting for "+span.Kind.Noun()+": ")
}

func describeWait(kind timeline.Kind, length time.Duration) string {
	return timeline.Format(length) + " for " + kind.Noun()
}

// Need says what the step has needed of CPU or memory. It is empty if the step has not run to its end.
func (s Step) Need(r quantity.Resource) string {
	amount, atLeast := s.Needed(r)
	switch {
	case amount >= 0 && atLeast:
		return r.About(amount) + " or more"
	case amount >= 0:
		return r.About(amount)
	case s.Status == drone.StatusPassing, s.Status == drone.StatusFailing:
		return "not measured"
	}
	return ""
}

// Needed gives a negative amount for what was not measured.
func (s Step) Needed(r quantity.Resource) (amount int64, atLeast bool) {
	use := cmp.Or(s.Used, &Use{CPU: -1, Memory: -1})
	if r == quantity.CPU {
		return use.CPU, use.CPUAtLeast
	}
	return use.Memory, use.MemoryAtLeast
}

// Lane is a line of a timeline as it is drawn: a step, or a wait of the whole stage.
type Lane struct {
	Name string
	// Step is nil for a wait.
	Step  *Step
	Spans []timeline.Span
	// Notes say what the lane has waited for.
	Notes []string
}

// Length is that of all its spans.
func (l Lane) Length() time.Duration { return l.Spans[len(l.Spans)-1].To.Sub(l.Spans[0].From) }

// IsCritical reports whether the stage's end has waited for any of it.
func (l Lane) IsCritical() bool {
	return slices.ContainsFunc(l.Spans, func(span timeline.Span) bool { return span.Critical })
}

// Lanes leaves out the stage's waits that are too short to be seen.
func (s Stage) Lanes() (lanes []Lane) {
	visible := min(minNotable, s.Timeline.Length()/50)
	for _, span := range s.Timeline.Spans {
		switch {
		case span.Step == 0 && (span.Open || span.Length() >= visible):
			lanes = append(lanes, Lane{Name: waitName(span.Kind)})
		case span.Step < 1 || span.Step > len(s.Steps):
			continue
		case len(lanes) == 0 || lanes[len(lanes)-1].Step != &s.Steps[span.Step-1]:
			lanes = append(lanes, Lane{Name: span.Name, Step: &s.Steps[span.Step-1]})
		}
		lanes[len(lanes)-1].add(span)
	}
	return lanes
}

func waitName(kind timeline.Kind) string {
	if kind == timeline.Lost {
		return "a pod that was lost"
	}
	return "wait for " + kind.Noun()
}

func (l *Lane) add(span timeline.Span) {
	l.Spans = append(l.Spans, span)
	switch forCPU := time.Duration(span.ForCPU) * time.Millisecond; {
	case l.Step == nil && span.Detail != "":
		l.Notes = append(l.Notes, detailOf(span))
	case l.Step == nil:
	case span.Kind != timeline.Work && span.Length() >= minNotable:
		l.Notes = append(l.Notes, stepWait(span))
	case forCPU >= minNotable && span.Throttled:
		l.Notes = append(l.Notes, "waited "+describeWait(timeline.CPU, forCPU)+", mostly at its limit")
	case forCPU >= minNotable:
		l.Notes = append(l.Notes, "waited "+describeWait(timeline.CPU, forCPU))
	}
}

// stepWait says "waiting for" once, also where the span's own words begin so.
func stepWait(span timeline.Span) string {
	if what, found := strings.CutPrefix(span.Detail, "waiting for "); found {
		return "waited " + timeline.Format(span.Length()) + " for " + what
	}
	return strings.TrimSuffix("waited "+describeWait(span.Kind, span.Length())+": "+span.Detail, ": ")
}
