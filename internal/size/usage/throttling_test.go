package usage

import (
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
)

func TestAStepIsToldOfItsCPULimitOnlyIfThatCostARealShare(t *testing.T) {
	for name, c := range map[string]struct {
		use        need.Use
		limit, own int64
		want       string
	}{
		"a moment":        {need.Use{Elapsed: 2000, Throttled: 1900, Waited: 1900}, 500, 500, ""},
		"a small share":   {need.Use{Elapsed: 60_000, Throttled: 11_000, Waited: 50_000}, 500, 500, ""},
		"no limit":        {need.Use{Elapsed: 60_000, Throttled: 30_000}, 0, 0, ""},
		"its own limit":   {need.Use{Elapsed: 60_000, Throttled: 30_000, Waited: 31_000}, 500, 500, "its CPU limit of 500m held this step back for 30s of its 1m00s. Raise"},
		"cgroup v1":       {need.Use{Elapsed: 60_000, Throttled: 30_000}, 500, 500, "for up to 30s"},
		"another's limit": {need.Use{Elapsed: 60_000, Throttled: 30_000}, 500, 0, "operator"},
	} {
		step := Step{Use: c.use}
		step.Run.Limit.CPU, step.Sized.OwnLimit.CPU = c.limit, c.own
		if got := Throttling(step); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: the line is %q, want %q", name, got, c.want)
		}
	}
}
