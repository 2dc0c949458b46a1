package daemon

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/orphans"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

func TestAStageHasItsLeaseBeforeItIsAcceptedAndLeavesNothing(t *testing.T) {
	for _, mode := range []string{"auto", "late"} {
		inWorld(t, func(w *world) {
			w.Before(dronetest.Accept, func(*dronetest.Call) {
				if leases := w.Names("leases"); len(leases) != 1 {
					w.t.Errorf("the Leases are %v", leases)
				}
			})
			w.start(nil, func(c *config.Config) { c.Engine.Start, c.Runner.MaxProcs = mode, 1 })
			build := w.push("", "one", "two")
			w.expect(build, drone.StatusPassing, "")
			w.expectBegun("one", "two")
			if log := build.Log("two"); !strings.Contains(log, "two runs") || strings.Contains(log, "drone:") {
				w.t.Errorf("the log is %q", log)
			}
		})
	}
}

func TestOneOfTwoSuccessorsCarriesAStageOn(t *testing.T) {
	for _, role := range []kubetest.Rule{nil, oldRole} {
		inWorld(t, func(w *world) {
			first := w.start(role)
			build := w.push("", "one", "held", "three")
			first.kill()
			a, b := w.start(role), w.start(role)
			time.Sleep(takeover)
			w.Release("held")
			w.expect(build, drone.StatusPassing, "")
			w.expectBegun("one", "held", "three")
			if n := a.logged("taking the stage over") + b.logged("taking the stage over"); n != 1 {
				w.t.Errorf("%d runners took the stage over", n)
			}
		})
	}
}

func TestALogThatCannotBeReadAtATakeoverEndsTheStage(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.start(nil)
		build := w.push("", "held", "two")
		first.kill()
		w.Release("held")
		w.start(forbid(func(r kubetest.Request) bool { return r.Resource == "pods/log" }))
		w.expect(build, drone.StatusError, `not known whether step "two" has begun`)
		w.expectBegun("held")
	})
}

func TestAStageWhosePodCannotBeUpdatedIsEnded(t *testing.T) {
	updatesPod := func(r kubetest.Request) bool { return r.Verb == "update" && r.Resource == "pods" }
	for name, c := range map[string]struct {
		role, successor kubetest.Rule
		status, words   string
	}{
		"at once by the holder of its Lease": {nil, forbid(updatesPod), drone.StatusError, "its pod cannot be updated"},
		"at its timeout without a Lease": {oldRole, forbid(func(r kubetest.Request) bool { return updatesPod(r) || r.Resource == "leases" }),
			drone.StatusKilled, "timed out"},
		"at its timeout while a webhook is down": {nil, func(r kubetest.Request) error {
			if updatesPod(r) {
				return apierrors.NewInternalError(errors.New("failed calling webhook"))
			}
			return nil
		}, drone.StatusKilled, "timed out"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first := w.start(c.role)
				build := w.Push(pipeline("", "held", "two"), dronetest.Timeout(3))
				build.WaitLive("held", "held runs")
				first.kill()
				w.start(c.successor)
				time.Sleep(2 * time.Minute)
				if c.status == drone.StatusKilled && build.Stage().Status != drone.StatusRunning {
					w.t.Errorf("the stage is %s before its timeout", build.Stage().Status)
				}
				time.Sleep(2 * time.Minute)
				w.expect(build, c.status, c.words)
				w.expectBegun("held")
			})
		})
	}
}

func TestALapsedHolderStandsStillUntilAWriteSucceeds(t *testing.T) {
	inWorld(t, func(w *world) {
		holder := w.start(nil)
		build := w.push("", "held", "two")
		holder.link.SetRule(forbid(func(r kubetest.Request) bool { return r.Verb == "update" && r.Resource == "leases" }))
		time.Sleep(takeover)
		w.Release("held")
		time.Sleep(takeover)
		w.expectBegun("held")
		if status, warnings := build.Step("held").Status, holder.logged("cannot renew"); status != drone.StatusRunning || warnings != 1 {
			w.t.Errorf("the step was reported as %s, and the runner warned %d times", status, warnings)
		}
		holder.link.SetRule(nil)
		w.expect(build, drone.StatusPassing, "")
	})
}

func TestAStageIsRunWhoseRunnerDiedAroundItsAcceptance(t *testing.T) {
	for _, accepted := range []bool{true, false} {
		inWorld(t, func(w *world) {
			first := w.start(nil)
			if accepted {
				w.After(dronetest.Accept, dronetest.Once(func(*dronetest.Call) { first.kill() }))
			} else {
				w.Before(dronetest.Accept, dronetest.Once(func(call *dronetest.Call) { first.kill(); call.Drop() }))
			}
			build := w.push("", "one")
			if left := w.Names("leases", "pods"); len(left) != 1 {
				w.t.Fatalf("the runner left %v, want only a Lease", left)
			}
			w.start(nil)
			w.expect(build, drone.StatusPassing, "")
		})
	}
}

func TestAPodDeletedWhileNoRunnerWatchesEndsItsStage(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.start(nil)
		build := w.push("rerun: 0", "held", "two")
		first.kill()
		w.EditPods(func(*corev1.Pod) bool { return false })
		w.start(nil)
		w.expect(build, drone.StatusError, "was deleted")
		w.expectBegun("held")
	})
}

func TestAHolderKeepsItsStageThroughAnOutageOfTheAPIServer(t *testing.T) {
	inWorld(t, func(w *world) {
		holder := w.start(nil)
		build := w.push("", "held", "two")
		other := w.start(nil)
		time.Sleep(time.Second)
		holder.link.SetRule(down)
		other.link.SetRule(down)
		time.Sleep(2 * takeover)
		other.link.SetRule(nil)
		time.Sleep(700 * time.Millisecond)
		holder.link.SetRule(nil)
		time.Sleep(takeover)
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
		if other.logged("taking the stage over") > 0 {
			w.t.Error("the stage was taken from its holder")
		}
	})
}

func TestAStageThatOutlivesManyRunnersPasses(t *testing.T) {
	for _, role := range []kubetest.Rule{nil, oldRole} {
		inWorld(t, func(w *world) {
			holder := w.start(role)
			build := w.push("", "one", "held")
			for range schedule.MaxCrashes + 1 {
				holder.kill()
				holder = w.start(role)
				holder.awaitTakeover()
				time.Sleep(3 * time.Second)
			}
			w.Release("held")
			w.expect(build, drone.StatusPassing, "")
		})
	}
}

func TestAStageWhoseRunnersDieBeforeTheyCatchUpIsEnded(t *testing.T) {
	inWorld(t, func(w *world) {
		holder := w.start(nil)
		build := w.push("", "held")
		for range schedule.MaxCrashes {
			if status := build.Stage().Status; status != drone.StatusRunning {
				w.t.Fatalf("the stage is %s too early", status)
			}
			holder.kill()
			holder = w.start(nil)
			holder.awaitTakeover()
		}
		w.expect(build, drone.StatusError, "runners in a row have crashed")
		if log := build.Log("held"); !strings.Contains(log, "held runs") {
			w.t.Errorf("the log is %q", log)
		}
	})
}

func TestOfTheStagesThatCrashedRunnersHeldOnlyTheCauseIsEnded(t *testing.T) {
	inWorld(t, func(w *world) {
		holder := w.start(nil)
		builds := []*dronetest.Build{w.push("", "held-1"), w.Push(pipeline("metadata: {namespace: poison}", "held-2"), dronetest.Trusted())}
		builds[1].WaitLive("held-2", "runs") // the next push takes the repository's trust away
		builds = append(builds, w.push("", "held-3"), w.push("", "held-4"))
		for crashes := 1; crashes <= schedule.MaxCrashes; crashes++ {
			holder.kill()
			poisoned := make(chan struct{})
			meet := sync.OnceFunc(func() { close(poisoned) })
			holder = w.start(func(r kubetest.Request) error {
				if r.Resource == "pods/log" && r.Namespace == "poison" {
					meet()
				}
				return nil
			})
			select {
			case <-poisoned:
			case <-time.After(2 * takeover):
				w.t.Fatalf("successor %d does not read the log of a stage that is %+v", crashes, builds[1].Stage())
			}
			time.Sleep(500 * time.Millisecond)
		}
		w.expect(builds[1], drone.StatusError, "runners in a row have crashed")
		for _, i := range []int{0, 2, 3} {
			w.Release(fmt.Sprint("held-", i+1))
			w.expect(builds[i], drone.StatusPassing, "")
		}
	})
}

func (r *runner) awaitTakeover() {
	for end := time.Now().Add(takeover); r.logged("taking the stage over") == 0 && time.Now().Before(end); {
		time.Sleep(100 * time.Millisecond)
	}
}

func TestARefusedWatchOfAllNamespacesFailsNoBuild(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(forbid(func(r kubetest.Request) bool { return r.Resource == "pods" && r.Namespace == "" }),
			func(c *config.Config) { c.Prune.Namespaces = config.List{"*"} })
		w.expect(w.push("", "one"), drone.StatusPassing, "")
		if r.logged("pods in all namespaces") != 1 {
			w.t.Error("the runner does not name the permission once")
		}
	})
}

func TestPruneEndsOnlyAStageThatNoRunnerHolds(t *testing.T) {
	inWorld(t, func(w *world) {
		holder := w.start(nil)
		build := w.push("", "held", "two")
		prune := func(want int) {
			found, err := w.newRunner(nil).pruner().Leftovers(w.t.Context(), orphans.Search{})
			if err != nil || len(found) != want {
				w.t.Fatalf("found %v (%v), want %d", found, err, want)
			}
			for _, err := range orphans.Remove(w.t.Context(), found) {
				if err != nil {
					w.t.Error(err)
				}
			}
		}
		prune(0)
		holder.kill()
		time.Sleep(takeover)
		prune(1)
		w.expect(build, drone.StatusError, "an operator pruned it")
	})
}

func TestARunnerWhoseLeaseHasLapsedAnnouncesNoStepsEvenAtTheTimeout(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(nil)
		w.Before(dronetest.Detail, dronetest.Once(func(*dronetest.Call) {
			r.link.SetRule(forbid(func(r kubetest.Request) bool { return r.Resource == "leases" && r.Verb == "update" }))
			time.Sleep(takeover)
		}))
		build := w.Push(pipeline("", "one"), dronetest.Timeout(1))
		w.expect(build, drone.StatusKilled, "timed out")
		w.expectSteps(build)
	})
}
