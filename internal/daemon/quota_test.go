package daemon

import (
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

func room(capacity, waiting int) func(*config.Config) {
	return func(c *config.Config) { c.Runner.Capacity, c.Runner.MaxWaiting = capacity, waiting }
}

func TestStagesGetAQuotaInTheOrderOfTheirArrival(t *testing.T) {
	for name, meanwhile := range map[string]func(*world, *runner){
		"one runner": func(*world, *runner) {},
		"a handover": func(w *world, r *runner) { r.stop(); w.start(nil) },
		"a crash":    func(w *world, r *runner) { r.kill(); w.start(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.SetQuota("default", 1)
				first := w.start(nil)
				w.push("", "held")
				w.push("", "a")
				w.push("", "b")
				meanwhile(w, first)
				last := w.push("", "c")
				time.Sleep(takeover)
				w.Release("held")
				w.expect(last, drone.StatusPassing, "")
				w.expectBegun("held", "a", "b", "c")
			})
		})
	}
}

func TestTheQueueForAQuotaSpansRunners(t *testing.T) {
	inWorld(t, func(w *world) {
		w.SetQuota("default", 1)
		first := w.start(nil, room(3, 0))
		w.push("", "held")
		w.push("", "a")
		w.push("", "b")
		w.start(nil)
		last := w.push("", "c")
		// The quota stays free for a while, so that only the queue holds the last stage back.
		first.link.SetRule(func(r kubetest.Request) error {
			if r.Verb == "create" && r.Resource == "pods" {
				return kubetest.ErrDown
			}
			return nil
		})
		w.Release("held")
		time.Sleep(10 * time.Second)
		first.link.SetRule(nil)
		w.expect(last, drone.StatusPassing, "")
		w.expectBegun("held", "a", "b", "c")
	})
}

func TestWaitingStagesLeaveTheCapacityFreeUpToTheirBound(t *testing.T) {
	inWorld(t, func(w *world) {
		const elsewhere = "metadata: {namespace: other}"
		w.SetQuota("default", 1)
		r := w.start(nil, room(2, 1), func(c *config.Config) { c.Namespace.Rules = config.Rules{"other": {"lab/*"}} })
		w.push("", "held")
		w.push("", "a")
		w.expect(w.push(elsewhere, "free"), drone.StatusPassing, "")
		w.push("", "b")
		last := w.push(elsewhere, "beyond")
		w.expectBegun("held", "free")
		if !r.hasMetric("stages_waiting 2") {
			w.t.Error("the gauge does not count two waiting stages")
		}
		if !r.hasMetric("drone_runner_full 1") || r.hasMetric("quota_wait_seconds 0") {
			w.t.Error("the gauges do not show a full runner and a wait")
		}
		w.Release("held")
		w.expect(last, drone.StatusPassing, "")
		time.Sleep(takeover)
		if !r.hasMetric("stages_waiting 0") || !r.hasMetric("quota_wait_seconds 0") {
			w.t.Error("the gauge still counts a stage")
		}
	})
}
