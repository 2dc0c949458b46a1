package daemon

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// expectTimes checks the fields of a stage's last line to within 2 s, and that the runner's own time is under a twentieth.
func (w *world) expectTimes(build *dronetest.Build, want map[string]float64) {
	w.t.Helper()
	time.Sleep(5 * time.Second)
	for _, entry := range slices.Backward(w.runners[len(w.runners)-1].hook.AllEntries()) {
		if entry.Message != "done with the stage" || entry.Data["build"] != build.Number {
			continue
		}
		seconds := func(field string) float64 {
			figure, _ := entry.Data[field].(float64)
			return figure
		}
		accounted := seconds("work")
		for kind := range timeline.Kinds {
			if kind != timeline.Runner && kind != timeline.Queue {
				accounted += seconds("wait." + kind.String())
			}
		}
		for field, figure := range want {
			if math.Abs(seconds(field)-figure) > 2 {
				w.t.Errorf("%s is %g, want %g", field, seconds(field), figure)
			}
		}
		if whole := seconds("seconds"); accounted < 0.95*whole || accounted > whole+0.01 {
			w.t.Errorf("%g s are accounted for in %v", accounted, entry.Data)
		}
		return
	}
	w.t.Error("the stage has no last line")
}

// expectLastLine also checks that no other line of the build is about its time.
func (w *world) expectLastLine(build *dronetest.Build, step, words string) {
	w.t.Helper()
	var all string
	for _, step := range build.Stage().Steps {
		if step.Status != drone.StatusSkipped {
			all += build.Log(step.Name)
		}
	}
	lines := strings.Split(strings.TrimSpace(build.Log(step)), "\n")
	if !strings.Contains(lines[len(lines)-1], words) || strings.Count(all, "Time: ") != 1 {
		w.t.Errorf("only the log of %q should end with %q:\n%s", step, words, all)
	}
}

// expectWaiting checks what another replica would find of the only stage that waits: on its Lease, or else on its pod.
func (w *world) expectWaiting(want string, began time.Time) {
	w.t.Helper()
	var objects []metav1.ObjectMeta
	if client := w.runners[len(w.runners)-1].runner.Leases.Objects(); client != nil {
		if leases, err := client.List(w.t.Context(), metav1.ListOptions{}); err == nil {
			for _, lease := range leases.Items {
				objects = append(objects, lease.ObjectMeta)
			}
		}
	}
	if len(objects) == 0 {
		for _, pod := range w.Pods() {
			objects = append(objects, pod.ObjectMeta)
		}
	}
	var waits []string
	for _, object := range objects {
		_, packed, _ := record.NewKeeper(w.Address, w.Secret).Read(&object)
		state, _ := packed.Unpack()
		// A pod has an ordinary start only with its next renewal, as a write would delay its kubelet.
		wait, _ := state.Timeline(time.Now()).Waiting()
		if wait.Detail != "" {
			waits = append(waits, fmt.Sprintf("%s since %s: %s", wait.Kind, wait.From.Time().Sub(began).Truncate(2*time.Second), wait.Detail))
		}
	}
	if len(waits) != 1 || !strings.HasPrefix(waits[0], want) {
		w.t.Errorf("the records wait for %q, want %q", waits, want)
	}
}

func TestAWaitIsCountedWholeAndNamedAtTheEnd(t *testing.T) {
	const large = "held, resources: {requests: {memory: 1000MiB}}"
	for kind, c := range map[string]struct {
		limit func(*world, *config.Config)
		words string
	}{
		"node":  {func(w *world, _ *config.Config) { w.SetNodeMemory(quantity.GiB) }, "went to waiting for a node. Lower"},
		"quota": {func(w *world, _ *config.Config) { w.SetQuota("default", 1) }, "namespace's quota"},
		"cap":   {(*world).oneAtATime, "max_stages_per_repo"},
		"slot":  {func(_ *world, c *config.Config) { c.Runner.MaxProcs = 1 }, "DRONE_RUNNER_MAX_PROCS"},
		"queue": {func(_ *world, c *config.Config) { c.Runner.Capacity = 1 }, "the Drone server's queue"},
	} {
		t.Run(kind, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.start(nil, func(settings *config.Config) { c.limit(w, settings) })
				first := w.push("", large)
				pushed, build := time.Now(), w.push("", "a", "held-b", "c, when: {status: [failure]}")
				time.Sleep(55 * time.Second)
				w.Release("held")
				for range 300 { // a quota is tried again at random moments
					if !slices.Contains(w.Begun(), "a") {
						time.Sleep(100 * time.Millisecond)
					}
				}
				waited := time.Since(pushed).Seconds()
				time.Sleep(30 * time.Second)
				w.Release("held-b")
				w.expect(build, drone.StatusPassing, "")
				w.expectTimes(build, map[string]float64{"wait." + kind: waited, "work": 30})
				w.expectLastLine(build, "held-b", c.words)
				w.expectCounts(first, "held", map[string]int{"Time: ": 0})
			})
		})
	}
}

func TestASlowServerAndASlowClusterAreToldApart(t *testing.T) {
	for words, c := range map[string]struct{ server, cluster time.Duration }{
		"the Drone server or an extension": {12 * time.Second, 3 * time.Second},
		"an admission webhook":             {3 * time.Second, 6 * time.Second},
	} {
		t.Run(words, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.start(func(r kubetest.Request) error {
					if r.Verb == "create" && (r.Resource == "leases" || r.Resource == "pods") {
						time.Sleep(c.cluster)
					}
					return nil
				})
				time.Sleep(time.Minute)
				w.Before(dronetest.Detail, dronetest.Once(func(*dronetest.Call) { time.Sleep(c.server) }))
				build := w.push("", "a")
				w.expect(build, drone.StatusPassing, "")
				w.expectTimes(build, map[string]float64{"wait.pipeline": c.server.Seconds(), "wait.api": 2 * c.cluster.Seconds(), "wait.queue": 0})
				w.expectLastLine(build, "a", words)
			})
		})
	}
}

func TestAWaitForANodeOutlastsPodsAndRunnersAndIsInTheRecord(t *testing.T) {
	for name, role := range roles {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.SetNodeMemory(quantity.GiB)
				first := w.start(role)
				w.push("", "held, resources: {requests: {memory: 1000MiB}}")
				began, build := time.Now(), w.push("", "a")
				w.expectWaiting("node since 0s: the pod asks for", began) // before any renewal
				w.teach("a", 100*quantity.MiB)                            // so the pod is replaced
				time.Sleep(30 * time.Second)
				first.kill()
				w.start(role)
				time.Sleep(takeover + 5*time.Second)

				w.expectWaiting("node since 0s: the pod asks for", began)
				waited := time.Since(began).Seconds()
				w.Release("held")
				w.expect(build, drone.StatusPassing, "")
				w.expectTimes(build, map[string]float64{"wait.node": waited, "wait.start": waited, "wait.takeover": 0})
			})
		})
	}
}

func TestALostAttemptAndATakeoverAreAccountedFor(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		first := w.start(nil)
		began, build := time.Now(), w.push("", "held", "last")
		time.Sleep(95 * time.Second)
		w.deletePods()
		time.Sleep(10 * time.Second)
		first.kill()
		time.Sleep(10 * time.Second)
		w.Pass("held", "start_uptime=100 uptime=120")
		time.Sleep(takeover)
		w.start(nil)
		w.expect(build, drone.StatusPassing, "")
		w.expectTimes(build, map[string]float64{"wait.lost": 100, "work": 20, "wait.takeover": time.Since(began).Seconds() - 120, "wait.start": 0})
		w.expectLastLine(build, "last", "pods that were lost")
	})
}
