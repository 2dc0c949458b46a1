package failure

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
)

// killCount is a meter whose launchers have counted so many kills, or -1 where there is none.
type killCount int64

func (k killCount) Use(plan.Step) need.Use {
	use := need.Unmeasured()
	use.Kills = int64(k)
	return use
}

func (killCount) HasEnded(plan.Step) bool { return false }

func TestAFullNodesWordForAllItsContainersFailsOnlyThoseThatCanHaveBeenKilled(t *testing.T) {
	for name, c := range map[string]struct {
		limit             string
		kills             killCount
		code              int32
		killed, takenAway bool
	}{
		"a plugin that passes":           {"", -1, 0, false, false},
		"one that fails":                 {"", -1, 1, true, true},
		"one that may be at its limit":   {"memory=256Mi", -1, 0, true, false},
		"one that is far from a limit":   {"memory=8Gi", -1, 137, true, true},
		"a script that lost nothing":     {"", 0, 3, false, false},
		"the same, with a high limit":    {"memory=8Gi", 0, 3, false, false},
		"one that lost a process":        {"", 1, 1, true, true},
		"one that took its launcher too": {"", 0, 137, true, true},
	} {
		pod := podWith()
		pod.Meter, pod.Spec.Containers[1].Resources.Limits = c.kills, amounts(c.limit)
		got := pod.Ended(testStep, exit(c.code, "OOMKilled", ""))
		if (got != nil) != c.killed || got != nil && got.TakenAway != c.takenAway {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
