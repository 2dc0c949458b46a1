package daemon

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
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

func TestASuccessorKeepsAPodsGrowthAndCarriesItOn(t *testing.T) {
	inWorld(t, func(w *world) {
		expect := func(when string, mebibytes int64) {
			time.Sleep(5 * time.Second)
			requests := resourcehelper.PodRequests(w.Pods()[0], resourcehelper.PodResourcesOptions{})
			if got := requests.Memory().Value(); got != mebibytes*quantity.MiB {
				t.Errorf("%s the pod has %s, want %dMiB", when, quantity.FormatBytes(got), mebibytes)
			}
		}
		first := w.start(nil)
		build := w.push("resources: {learn: apply}", "held, resources: {requests: {memory: 200MiB}}", "held-tail, resources: {requests: {memory: 100MiB}}")
		w.Use("held", 400*quantity.MiB, 0)
		expect("in its first step", 500)
		if !first.hasMetric(`drone_runner_pod_growths_total{outcome="grown"} 1`) {
			t.Error("the growth was not counted")
		}

		first.kill()
		w.start(nil)
		time.Sleep(takeover)
		expect("after the takeover", 500)
		w.Use("held", 800*quantity.MiB, 0)
		expect("once the step uses more", 1000)
		w.Release("held")
		expect("after the step", 101)
		w.Release("held-tail")
		w.expect(build, drone.StatusPassing, "")
	})
}
