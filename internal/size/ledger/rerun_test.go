package ledger

import (
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// evictedInItsSecondStep gives the cost of a pod that held 600MiB for 20 s.
func evictedInItsSecondStep(t *testing.T, short failure.Shortage) record.Cost {
	s := inARow(t, sizing.Input{Steps: asking(2, 300*mib)})
	s.Steps[1].Result.Reason, s.Shortage = string(failure.Evicted), short
	s.Earlier = []record.Cost{{Reserved: quantity.OverTime{ByteSeconds: 1e15}}} // which is not this pod's
	return *s.Cost()
}

func TestAStageCountsOnceWithAllItsPodsAndItsEvictionStillTeaches(t *testing.T) {
	cost := evictedInItsSecondStep(t, failure.Shortage{Resource: quantity.Memory, Using: map[string]int64{"step-b": 700 * mib}})
	last := inARow(t, sizing.Input{Steps: asking(2, 300*mib)})
	last.Earlier = []record.Cost{cost}
	got := last.History()
	expectMiBSeconds(t, "reserved", got.Reserved, 2*600*20)
	expectMiBSeconds(t, "used", got.Used, 2*100*20)
	expectMiBSeconds(t, "at the peak", got.IfPeak, 2*300*20)
	if len(got.Steps) != 2 || got.Steps[0].TooSmall != 0 || got.Steps[1].TooSmall != 700*mib {
		t.Errorf("the steps are %+v", got.Steps)
	}
	if got := (Stage{Earlier: last.Earlier}).History().Steps; len(got) != 1 || got[0].Name != "b" || got[0].TooSmall != 700*mib {
		t.Errorf("where the last attempt has no sizes, the steps are %+v", got)
	}
	last.Placed = time.Time{}
	if got := last.History().Steps; len(got) != 1 || got[0].Name != "b" || got[0].TooSmall != 700*mib || got[0].Reserved.Memory != 300*mib {
		t.Errorf("where the last attempt has run nothing, the steps are %+v", got)
	}
}

func TestWhatTheNextPodHasToExceed(t *testing.T) {
	for name, c := range map[string]struct {
		short           failure.Shortage
		step, pod, disk int64
	}{
		"a drain":              {},
		"a step's memory":      {short: failure.Shortage{Resource: quantity.Memory, Using: map[string]int64{"step-b": 700 * mib}}, step: 700 * mib},
		"no step's memory":     {short: failure.Shortage{Resource: quantity.Memory, Using: map[string]int64{"sidecar": mib}}, pod: 600 * mib},
		"a memory volume":      {short: failure.Shortage{Resource: quantity.Memory, HasMemoryVolume: true}, pod: 600 * mib},
		"another pod's memory": {short: failure.Shortage{Resource: quantity.Memory}},
		"the pod's own disk":   {short: failure.Shortage{Resource: quantity.Storage}, disk: 512 * mib},
	} {
		// A later loss of another kind takes nothing back.
		got := TooSmall([]record.Cost{evictedInItsSecondStep(t, c.short), {}})
		if got.Steps["b"] != c.step || got.Steps["a"] != 0 || got.Pod != (quantity.Amounts{Memory: c.pod, Storage: c.disk}) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
