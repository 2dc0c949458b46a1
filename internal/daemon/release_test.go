package daemon

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
)

func TestASkippedStepIsReleasedOnlyOnceTheRecordHasIt(t *testing.T) {
	const unwanted = "unwanted, when: {status: [failure]}, resources: {requests: {memory: 900MiB}}"
	for store, role := range map[string]kubetest.Rule{"leases": func(kubetest.Request) error { return nil }, "pods": oldRole} {
		t.Run(store, func(t *testing.T) {
			inWorld(t, func(w *world) {
				var unwritable atomic.Bool
				var resizes atomic.Int32
				w.start(func(r kubetest.Request) error {
					if r.Resource == "pods/resize" {
						resizes.Add(1)
					} else if unwritable.Load() && r.Resource == store && r.Verb == "update" {
						return kubetest.ErrDown
					}
					return role(r)
				})
				build := w.push("resources: {reserve: sum}", "held", "held-tail, depends_on: []", unwanted+", depends_on: [held]")
				unwritable.Store(true)
				before := resizes.Load()
				w.Release("held")
				time.Sleep(5 * time.Second)
				if resizes.Load() > before {
					t.Error("the pod was resized while a successor could still run the step")
				}
				unwritable.Store(false)
				time.Sleep(takeover)
				if resizes.Load() == before {
					t.Error("the pod was never resized")
				}
				w.Release("held-tail")
				w.expect(build, drone.StatusPassing, "")
				w.expectSteps(build, "held: success", "held-tail: success", "unwanted: skipped")
			})
		})
	}
}
