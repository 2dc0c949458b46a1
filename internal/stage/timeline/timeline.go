// Package timeline says where a stage's time went. A Log is what the stage's record keeps of it, and a
// Timeline is what follows from that: spans of waits and of work, and the critical path through them.
// The package has no clock, and touches nothing.
package timeline

import (
	"cmp"
	"slices"
	"time"
)

// Timeline is a stage from when the Drone server had it ready until its end, or until now.
type Timeline struct {
	From Moment `json:"from"`
	To   Moment `json:"to"`
	// Spans has those of the whole stage up to the first step, then each step's, then the stage's end. None is empty unless it is Open.
	Spans []Span `json:"spans"`
}

// Span is a stretch of time that went to one thing.
type Span struct {
	Kind Kind `json:"kind"`
	// Step counts from 1. It is 0 for a span of the whole stage, which has no Name.
	Step int    `json:"step,omitempty"`
	Name string `json:"name,omitempty"`
	From Moment `json:"from"`
	To   Moment `json:"to"`
	// Open means that the span goes on.
	Open bool `json:"open,omitempty"`
	// Critical means that the stage's end has waited for it. Such spans cover the timeline, with no gap and no overlap.
	Critical bool `json:"critical,omitempty"`
	// Detail, if not empty, is the runner's own sentence on a wait, with its secrets masked.
	Detail string `json:"detail,omitempty"`
	// ForCPU is the part of a step's Work, in milliseconds, in which it had no core.
	ForCPU int64 `json:"for_cpu,omitempty"`
	// Throttled means that most of that was at its CPU limit.
	Throttled bool `json:"throttled,omitempty"`
}

// Length is that of the span so far.
func (s Span) Length() time.Duration { return s.To.Sub(s.From) }

// Length is that of the stage so far.
func (t Timeline) Length() time.Duration { return t.To.Sub(t.From) }

// Waiting gives what the stage waits for now: the oldest wait that is open. It reports false while a step
// is at work on the critical path, and of a stage that has ended.
func (t Timeline) Waiting() (wait Span, waits bool) {
	for _, span := range t.Spans {
		switch {
		case !span.Open:
		case span.Kind == Work && span.Critical:
			return Span{}, false
		case span.Kind != Work && (!waits || span.From < wait.From):
			wait, waits = span, true
		}
	}
	return wait, waits
}

// Totals has a length of time for each Kind.
type Totals [Kinds]time.Duration

// Sum adds all kinds up.
func (t Totals) Sum() (sum time.Duration) {
	for _, length := range t {
		sum += length
	}
	return sum
}

// Plus adds kind by kind.
func (t Totals) Plus(other Totals) Totals {
	for kind, length := range other {
		t[kind] += length
	}
	return t
}

// Waits gives the kinds but Work that have any time, the longest first.
func (t Totals) Waits() (kinds []Kind) {
	for kind := range Kinds {
		if kind != Work && t[kind] > 0 {
			kinds = append(kinds, kind)
		}
	}
	slices.SortStableFunc(kinds, func(a, b Kind) int { return cmp.Compare(t[b], t[a]) })
	return kinds
}

func (t *Totals) add(span Span) {
	forCPU := time.Duration(span.ForCPU) * time.Millisecond
	t[span.Kind] += span.Length() - forCPU
	t[CPU] += forCPU
}

// Totals adds up the critical path, so their Sum is the timeline's Length.
func (t Timeline) Totals() (totals Totals) {
	for _, span := range t.Spans {
		if span.Critical {
			totals.add(span)
		}
	}
	return totals
}

// StepTotals adds up one step's spans, and those of them that are on the critical path.
func (t Timeline) StepTotals(step int) (all Totals, critical time.Duration) {
	for _, span := range t.Spans {
		if span.Step != step {
			continue
		}
		all.add(span)
		if span.Critical {
			critical += span.Length()
		}
	}
	return all, critical
}
