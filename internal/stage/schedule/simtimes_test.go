package schedule_test

import (
	"cmp"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// checkTimeline checks that the critical path of a stage that has ended covers all its time, whatever has happened to it.
func (r *runner) checkTimeline() {
	times := r.state.Record.Timeline(r.w.now)
	path := slices.DeleteFunc(slices.Clone(times.Spans), func(span timeline.Span) bool { return !span.Critical })
	slices.SortFunc(path, func(a, b timeline.Span) int { return cmp.Compare(a.From, b.From) })
	at := times.From
	for _, span := range path {
		if span.From != at {
			r.w.violate("the critical path breaks at %+v", span)
		}
		at = span.To
	}
	if _, waits := times.Waiting(); at != times.To || waits {
		r.w.violate("the timeline has not ended: %+v", times)
	}
}
