package usage

import (
	"testing"
	"time"
)

func TestTheWaitForCPUIsOfAllTriesAndNoLongerThanTheStep(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		sample            Sample
		throttled, waited int64
	}{
		"not measured":             {Unmeasured(), 0, 0},
		"four cores under v1":      {Sample{Elapsed: 10 * s, Throttled: 36 * s, Waited: -1}, 10_000, 0},
		"four cores under v2":      {Sample{Elapsed: 10 * s, Throttled: 36 * s, Waited: 9 * s}, 9000, 9000},
		"neighbours and two tries": {Sample{Elapsed: 10 * s, Throttled: s, Waited: 4 * s, Earlier: Spent{Throttled: s, Waited: 2 * s}}, 2000, 6000},
	} {
		if use := c.sample.Use(); use.Throttled != c.throttled || use.Waited != c.waited {
			t.Errorf("%s: throttled for %d ms, and waited for %d", name, use.Throttled, use.Waited)
		}
	}
}
