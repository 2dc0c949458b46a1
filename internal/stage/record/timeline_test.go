package record

import (
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

func TestTheQueueCountsFromWhenTheServerHadTheStageReady(t *testing.T) {
	for name, c := range map[string]struct {
		row  drone.Stage
		want time.Duration
	}{
		"a new stage":            {drone.Stage{Version: 1, Created: 100, Updated: 100}, 900 * time.Second},
		"one after another":      {drone.Stage{Version: 2, Created: 100, Updated: 990}, 10 * time.Second},
		"one that was approved":  {drone.Stage{Version: 2, Created: 100, Updated: 100}, 0},
		"a clock that runs fast": {drone.Stage{Version: 1, Created: 1005, Updated: 1005}, 0},
	} {
		got := State{Stage: c.row, Arrived: 1000_000}.Timeline(time.Unix(1001, 0))
		if got.Totals()[timeline.Queue] != c.want || got.Length() != c.want+time.Second {
			t.Errorf("%s has %+v", name, got)
		}
	}
}

func TestARecordOfAnEarlierFormatHasATimeline(t *testing.T) {
	state := format1State()
	state.Steps[0].Detached, state.Steps[0].ReadyWithin = false, 0
	got := state.Timeline(time.Unix(20, 0))
	if want := (timeline.Totals{timeline.Runner: time.Second, timeline.Work: 9 * time.Second}); got.Totals() != want {
		t.Errorf("the timeline is %+v", got)
	}
}
