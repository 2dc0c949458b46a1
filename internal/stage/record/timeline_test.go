package record

import (
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

func TestTheQueueCountsFromWhenTheServerHadTheStageReady(t *testing.T) {
	for name, c := range map[string]struct {
		row      drone.Stage
		accepted int64
		want     time.Duration
	}{
		"a new stage":            {drone.Stage{Version: 1, Created: 100, Updated: 100}, 1001, 900 * time.Second},
		"one after another":      {drone.Stage{Version: 2, Created: 100, Updated: 990}, 1001, 10 * time.Second},
		"one that was approved":  {drone.Stage{Version: 2, Created: 100, Updated: 100}, 1001, 0},
		"a clock that runs fast": {drone.Stage{Version: 1, Created: 1005, Updated: 1005}, 1026, 20 * time.Second},
		"a clock that runs slow": {drone.Stage{Version: 1, Created: 940, Updated: 940}, 941, 0},
	} {
		got := State{Stage: c.row, Arrived: 1000_000}.Accepted(drone.Stage{Updated: c.accepted}, 1000_200, 1001_000).Timeline(time.Unix(1001, 0))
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
