package ledger

import (
	"cmp"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// span gives a step's turn and its end. Where the record has neither, it falls back on the result, which has whole seconds.
func (s Stage) span(i int) (began, ended time.Time) {
	times, result := s.Steps[i].Times, s.Steps[i].Result
	turn := cmp.Or(times.Turn, timeline.At(time.Unix(result.Started, 0)))
	// The first step shows as running while its pod waits for a node.
	return max(turn, timeline.At(s.Placed)).Time(), cmp.Or(times.Ended, timeline.At(time.Unix(result.Stopped, 0))).Time()
}

// waits gives those of a step. Steps count from 1.
func (s Stage) waits(number int) history.StepWaits {
	spent, critical := s.Timeline.StepTotals(number)
	own := spent[timeline.Work] + spent[timeline.CPU] + spent[timeline.Shell]
	return history.StepWaits{ToStart: spent.Sum() - own, ForCPU: spent[timeline.CPU], Critical: critical}
}
