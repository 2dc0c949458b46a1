package schedule

import (
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
)

func TestAClaimGoesAndTeachesNothingOnceAnyStepHasStayedOpen(t *testing.T) {
	filled := CacheReport{Disk: script.Filesystem{Bytes: 1000, FreeBytes: 5}}
	for name, mountedBy := range map[string][]int{"the open step mounts it": {2}, "only another step does": {3}} {
		s, _ := feed(announced(Outline{Cache: &CacheNeed{Steps: mountedBy}}), 0, ClaimLent{Claim: Claim{Name: "claim", Volume: Volume{Capacity: 1000}}})
		s, _ = feed(s, 0, append(started(), StepReady{Step: 1}, StepOpened{Pod: s.pod.number, Step: 2, ExitCode: 7}, StepEnded{Step: 2, ExitCode: 7, Cache: filled})...)
		for runner, use := range map[string]cacheUse{"its runner": s.pod.cache, "a successor": inheritedCache(s.pod.cache.claim, mountedBy, s.Record)} {
			if next, discard := (cache.State{}).After(use.outcome, time.Time{}); discard == "" || next.TooSmall {
				t.Errorf("%s: %s leaves it as %+v", name, runner, next)
			}
		}
	}
}
