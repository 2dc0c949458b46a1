package record

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/quantity"
)

func rerunState() State {
	over := func(n float64) quantity.OverTime { return quantity.OverTime{CoreSeconds: n, ByteSeconds: n * 1e9} }
	state := exampleState()
	state.Steps[1].Once, state.Rerun = true, Rerun{
		Most: 3, Cautious: true, Barred: "Unit ✓", Due: &Loss{Reason: "drained", Cause: "the node was drained.", Steps: 2},
		Earlier: []Loss{{Reason: "evicted", Cause: "the pod was evicted.", Steps: 2, Cost: &Cost{
			Total: quantity.Amounts{CPU: 100, Memory: 1 << 28}, Reserved: over(5), Used: over(1), IfApplied: over(2), IfUnwritten: over(3), IfPeak: over(4),
			Lacked: quantity.Memory, DiskTooSmall: 1 << 29, Evicted: []Evicted{{Name: "clone", Image: "drone/git", Clone: true, Memory: 1 << 30}},
		}}},
	}
	return state
}

func TestARecordOfARerunStillOpensWhole(t *testing.T) {
	_, packed, _ := keeper.Read(readFixture(t, "2-rerun"))
	got, err := packed.Unpack()
	if diff := cmp.Diff(rerunState(), got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}
