package ledger

import (
	"cmp"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// span gives a step's turn and its end. Where the record has neither, it falls back on the result, which has whole seconds.
func (s Stage) span(i int) (began, ended time.Time) {
	times, result := s.Steps[i].Times, s.Steps[i].Result
	turn := cmp.Or(times.Turn, timeline.At(time.Unix(result.Started, 0)))
	// The first step shows as running while its pod waits for a node.
	return max(turn, timeline.At(s.Placed)).Time(), cmp.Or(times.Ended, timeline.At(time.Unix(result.Stopped, 0))).Time()
}

// spent gives where a step's time went, as history.Step has it. Steps count from 1.
func (s Stage) spent(number int) (spent timeline.Totals, critical time.Duration) {
	spent, critical = s.Timeline.StepTotals(number)
	if s.Steps[number-1].Detached { // it runs for as long as the others do
		spent[timeline.Work], spent[timeline.CPU] = 0, 0
	}
	return spent, critical
}
