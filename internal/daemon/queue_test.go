package daemon

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

const (
	// After one run of 500MiB, the right size is 790MiB.
	measuredMiB, rightMiB = 500, 790
	// Shorter waits than the defaults cost the tests less.
	startTimeout, reserveWait = time.Minute, 20 * time.Second
)

func shortWaits(c *config.Config) {
	c.Resources.Learn, c.Engine.StartTimeout, c.Resources.ReserveWait = sizing.Apply, config.Duration(startTimeout), config.Duration(reserveWait)
}

func (r *runner) requestedMiB(step string) int64 {
	requested, _ := r.lineOf(step)["memory.requested"].(int64)
	return requested / quantity.MiB
}

func (w *world) expectCounts(build *dronetest.Build, step string, counts map[string]int) {
	w.t.Helper()
	for words, want := range counts {
		if log := build.Log(step); strings.Count(log, words) != want {
			w.t.Errorf("the log of %s should say %q %d times:\n%s", step, words, want, log)
		}
	}
}

// onEachScheduler runs a test on a node of 1GiB, with the words of a scheduler from 1.34 on, and of an earlier one.
func onEachScheduler(t *testing.T, test func(*world, kubetest.Scheduling)) {
	for name, before134 := range map[string]bool{"1.34": false, "1.31": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.SetNodeMemory(quantity.GiB)
				w.SetScheduling(kubetest.Scheduling{Before134: before134})
				test(w, kubetest.Scheduling{Before134: before134})
			})
		})
	}
}

func TestPodsWaitAtTheirRightSizeInAQueueThatStandsStillAndThroughATakeover(t *testing.T) {
	onEachScheduler(t, func(w *world, _ kubetest.Scheduling) {
		w.teach("a", measuredMiB*quantity.MiB)
		w.teach("b", measuredMiB*quantity.MiB)
		first := w.start(nil, shortWaits)
		w.push("", "held, resources: {requests: {memory: 400MiB}}") // a pod of the measured size would fit beside it
		w.push("", "a")
		last := w.push("", "b")
		time.Sleep(3 * startTimeout)
		first.kill()
		second := w.start(nil, shortWaits)
		time.Sleep(takeover + 2*startTimeout)
		if second.hasMetric("node_wait_seconds 0") {
			w.t.Error("the gauge shows no wait")
		}
		w.Release("held")
		w.expect(last, drone.StatusPassing, "")
		w.expectBegun("held", "a", "b")
		if a, b := second.requestedMiB("a"), second.requestedMiB("b"); a != rightMiB || b != rightMiB || !second.hasMetric("node_wait_seconds 0") {
			w.t.Errorf("the steps ran with %d and %dMiB, or the gauge still shows a wait", a, b)
		}
		w.expectCounts(last, "b", map[string]int{"memory 790MiB, and no node has room": 1, "waiting its turn": 1, "nodes are available": 1})
	})
}

func TestAWaitingPodTakesTheSizeThatBuildsTeachMeanwhile(t *testing.T) {
	for name, c := range map[string]struct {
		step               string
		measuredMiB, wants int64
	}{
		"less than its guess":  {"a", 100, 158},
		"more than its guess":  {"a", measuredMiB, rightMiB},
		"about the same":       {"a", 300, 512},
		"unsafe to start over": {"a, rerun: false", 100, 512},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.SetNodeMemory(quantity.GiB)
				r := w.start(nil, shortWaits)
				w.push("", "held, resources: {requests: {memory: 1000MiB}}")
				build := w.push("", c.step)
				w.teach("a", c.measuredMiB*quantity.MiB)
				time.Sleep(startTimeout / 2)
				w.Release("held")
				w.expect(build, drone.StatusPassing, "")
				w.expectBegun("held", "a")
				if got := r.requestedMiB("a"); got != c.wants {
					t.Errorf("the step ran with %dMiB, want %d", got, c.wants)
				}
				if told := strings.Count(build.Log("a"), "now waits at that size"); (told == 1) != (c.wants != 512) {
					t.Errorf("the log tells of %d new sizes:\n%s", told, build.Log("a"))
				}
			})
		})
	}
}

func TestAWaitingFirstBuildTakesTheGuessThatAnotherPipelineTeachesMeanwhile(t *testing.T) {
	inWorld(t, func(w *world) {
		w.SetNodeMemory(quantity.GiB)
		r := w.start(nil, shortWaits)
		w.push("", "held, resources: {requests: {memory: 1000MiB}}")
		build := w.push("", "a")
		other := history.Stage{Key: history.KeyOf("lab/app", "other", "", ""), Reason: history.Passed, Disk: -1, Steps: []history.Step{
			{Name: "b", Image: "alpine", Reason: history.Passed, Run: need.Run{Elapsed: time.Minute, CPU: 10, Memory: 300 * quantity.MiB}},
		}}
		if err := w.newRunner(nil).runner.History.Add(w.t.Context(), other); err != nil {
			w.t.Fatal(err)
		}
		time.Sleep(startTimeout / 2)
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
		if got := r.requestedMiB("a"); got != 326 {
			w.t.Errorf("the step ran with %dMiB, want 326", got)
		}
	})
}

func TestAPodWaitsOutAPassingTaintAtItsRightSize(t *testing.T) {
	onEachScheduler(t, func(w *world, usual kubetest.Scheduling) {
		w.teach("a", measuredMiB*quantity.MiB)
		r := w.start(nil, shortWaits)
		w.expect(w.push("", "earlier"), drone.StatusPassing, "")
		w.SetScheduling(kubetest.Scheduling{Before134: usual.Before134, Taint: "node.kubernetes.io/memory-pressure"})
		build := w.push("", "a")
		time.Sleep(3 * startTimeout)
		w.SetScheduling(usual)
		w.expect(build, drone.StatusPassing, "")
		if got := r.requestedMiB("a"); got != rightMiB {
			w.t.Errorf("the step ran with %dMiB", got)
		}
	})
}

func TestAPodThatOtherPodsKeepOutGoesBackToItsRightSizeAndSaysWhyItTimesOut(t *testing.T) {
	inWorld(t, func(w *world) {
		w.SetNodeMemory(quantity.GiB)
		w.SetScheduling(kubetest.Scheduling{OtherPods: 900 * quantity.MiB})
		w.teach("a", measuredMiB*quantity.MiB)
		r := w.start(nil, shortWaits)
		late := w.Push(pipeline("", "a"), dronetest.Timeout(3))
		time.Sleep(3 * time.Minute)
		w.expect(late, drone.StatusKilled, "still waiting at the repository's timeout of 3m0s, as the pod asks for")

		build := w.push("", "a")
		time.Sleep(startTimeout * 3 / 2)
		w.SetScheduling(kubetest.Scheduling{})
		w.expect(build, drone.StatusPassing, "")
		w.expectCounts(build, "a", map[string]int{"waiting its turn": 1, "trying a smaller pod": 1, "goes on waiting at its right size": 1, "Reserved for this stage": 1})
		if got := r.requestedMiB("a"); got != rightMiB {
			t.Errorf("the step ran with %dMiB", got)
		}
	})
}

func TestAPodThatFitsNoNodeIsCutDownOnceAndTheNextBuildStartsSo(t *testing.T) {
	for name, c := range map[string]struct {
		nodeMiB    int64
		scheduling kubetest.Scheduling
		after      time.Duration
	}{
		"a small node":            {550, kubetest.Scheduling{}, reserveWait},
		"a small node, on 1.31":   {550, kubetest.Scheduling{Before134: true}, startTimeout},
		"a node with a DaemonSet": {1024, kubetest.Scheduling{OtherPods: 474 * quantity.MiB}, startTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.SetNodeMemory(c.nodeMiB * quantity.MiB)
				w.SetScheduling(c.scheduling)
				w.teach("a", measuredMiB*quantity.MiB)
				w.repeats = []string{"a"}
				r := w.start(nil, shortWaits)
				build := w.Push(pipeline("", "a"))
				time.Sleep(c.after - 2*time.Second)
				w.expectBegun()
				time.Sleep(7 * time.Second)
				w.expectBegun("a")
				w.expect(build, drone.StatusPassing, "")
				w.expectCounts(build, "a", map[string]int{"trying a smaller": 1, "Reserved for this stage": 2})
				if got := r.requestedMiB("a"); got < measuredMiB || got > 550 {
					t.Errorf("the step ran with %dMiB", got)
				}
				time.Sleep(time.Minute)
				if next := w.push("", "a"); next.Stage().Status != drone.StatusPassing {
					t.Errorf("after 5 s the next build is %s", next.Stage().Status)
				}
			})
		})
	}
}

func TestOtherPipelinesDoNotWaitForALargerNodeThatHasJustFailedToCome(t *testing.T) {
	for name, c := range map[string]struct {
		firstMiB int64
		pause    time.Duration
		waits    bool
	}{
		"after a pod of about its size": {560, 0, false},
		"after a far larger one":        {5000, 0, true},
		"a while later":                 {560, 20 * time.Minute, true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.SetNodeMemory(450 * quantity.MiB)
				w.start(nil, shortWaits)
				first := w.push("", fmt.Sprintf("first, resources: {requests: {memory: %dMiB}}", c.firstMiB))
				w.expect(first, drone.StatusError, "no node took the pod")
				time.Sleep(c.pause)
				guessed := w.push("", "guessed")
				if waits := len(w.Begun()) == 0; waits != c.waits {
					t.Errorf("after 5 s the steps that began are %v", w.Begun())
				}
				w.expect(guessed, drone.StatusPassing, "")
				w.expectCounts(guessed, "guessed", map[string]int{"The pod is too large": 1, "within 0s": 0})
			})
		})
	}
}

func TestARerunThatFitsNoNodeIsCutDownWithNoSecondWaitAndIsStillLarger(t *testing.T) {
	inWorld(t, func(w *world) {
		w.SetNodeMemory(750 * quantity.MiB)
		w.teach("held", measuredMiB*quantity.MiB)
		w.repeats = []string{"held"}
		w.start(nil, shortWaits)
		build := w.push("", "held")
		time.Sleep(reserveWait)
		first := w.Pods()[0].Spec.Containers[0].Resources.Requests.Memory().Value()
		w.killAt("held", 700)
		w.expectBegun("held", "held")
		if second := w.Pods()[0].Spec.Containers[0].Resources.Requests.Memory().Value(); second <= first {
			t.Errorf("the first pod had %s, and the second has %s", quantity.FormatBytes(first), quantity.FormatBytes(second))
		}
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
	})
}

func TestAPodThatCanNeverFitFailsWithItsCure(t *testing.T) {
	onEachScheduler(t, func(w *world, _ kubetest.Scheduling) {
		w.teach("giant", 2*quantity.GiB)
		w.start(nil, shortWaits)
		builds := map[string]*dronetest.Build{
			`"giant" has needed 2GiB`:  w.push("", "giant"),
			"Lower resources.requests": w.push("", "written, resources: {requests: {memory: 2GiB}}", "guessed"),
			"Check node_selector":      w.push("node_selector: {no-such: label}", "misplaced"),
		}
		time.Sleep(startTimeout + reserveWait)
		for cure, build := range builds {
			if got := build.Stage(); got.Status != drone.StatusError || !strings.Contains(got.Error, cure) {
				w.t.Errorf("the stage is %s (%q), want an error with %q", got.Status, got.Error, cure)
			}
		}
	})
}

func TestAFirstGuessAboveADefaultLimitThatTheRunnerCannotReadCostsNoWait(t *testing.T) {
	inWorld(t, func(w *world) {
		w.SetDefaultLimit(128 * quantity.MiB)
		w.start(forbid(func(r kubetest.Request) bool {
			return r.Resource == "leases" || r.Resource == "limitranges" || r.Resource == "configmaps"
		}), shortWaits)
		build := w.push("", "a", "b")
		if got := build.Stage(); got.Status != drone.StatusPassing {
			t.Errorf("after 5 s the stage is %s (%q)", got.Status, got.Error)
		}
		w.expectCounts(build, "a", map[string]int{"within the namespace's default limit": 1, "does without the learned": 0})
	})
}

func TestSizesKeepWithinADefaultLimitThatTheRunnerCannotRead(t *testing.T) {
	role := forbid(func(r kubetest.Request) bool { return r.Resource == "limitranges" || r.Resource == "pods/resize" })
	inWorld(t, func(w *world) {
		w.SetDefaultLimit(450 * quantity.MiB)
		w.start(role, learn(sizing.Apply))
		build := w.push("", "held")
		w.expectRequests(450)
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
	})
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		w.SetDefaultLimit(1000 * quantity.MiB)
		w.start(role, learn(sizing.Apply))
		build := w.push("", "held, resources: {requests: {memory: 400MiB}}")
		w.killAt("held", 450)
		w.expectRequests(1000)
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
		w.expectBegun("held", "held")
	})
}

func TestAWrittenRequestAboveADefaultLimitThatTheRunnerCannotReadIsNotLowered(t *testing.T) {
	inWorld(t, func(w *world) {
		w.SetDefaultLimit(128 * quantity.MiB)
		w.start(forbid(func(r kubetest.Request) bool { return r.Resource == "limitranges" }))
		w.expect(w.push("", "a"+asks300, "b"), drone.StatusError, "default limit is below the request")
	})
}

func TestAGuessAboveADefaultLimitDoesNotCostThePodItsCache(t *testing.T) {
	inWorld(t, func(w *world) {
		w.SetDefaultLimit(128 * quantity.MiB)
		w.start(nil, shortWaits, cacheIsOn)
		w.expectCache(w.pushCached("first"), "first", "it is new")
		w.expectCache(w.pushCached("second"), "second", "warm")
	})
}

func TestLaterBuildsHoldBackForALargePodThatTheyHavePassedForTheStartTimeout(t *testing.T) {
	for name, c := range map[string]struct {
		takenOver bool
		// drainTakes is how long the node's last build goes on.
		drainTakes time.Duration
		want       []string
	}{
		"until it has a node":      {false, startTimeout / 2, []string{"large", "last"}},
		"also after a takeover":    {true, startTimeout / 2, []string{"large", "last"}},
		"for at most that timeout": {false, 2 * startTimeout, []string{"last", "large"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				const asks = ", resources: {requests: {memory: %dMiB}}"
				w.SetNodeMemory(quantity.GiB)
				first := w.start(nil, shortWaits)
				w.push("", fmt.Sprintf("held-one"+asks, 450))
				w.push("", fmt.Sprintf("held-two"+asks, 450))
				large := w.push("", fmt.Sprintf("large"+asks, 800))
				w.Release("held-one")
				w.push("", fmt.Sprintf("held-passing"+asks, 450))
				if c.takenOver {
					first.kill()
					w.start(nil, shortWaits)
					time.Sleep(takeover)
				}
				time.Sleep(startTimeout + 5*time.Second)

				w.Release("held-two")
				last := w.push("", fmt.Sprintf("last"+asks, 450))
				time.Sleep(c.drainTakes)
				w.Release("held-passing")
				w.expect(large, drone.StatusPassing, "")
				w.expect(last, drone.StatusPassing, "")
				w.expectBegun(append([]string{"held-one", "held-two", "held-passing"}, c.want...)...)
				w.expectCounts(last, "last", map[string]int{"a build that has waited long for them goes first": 1})
			})
		})
	}
}
