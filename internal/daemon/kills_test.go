package daemon

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

const (
	asks300 = ", resources: {requests: {memory: 300MiB}}"
	notify  = "notify, when: {status: [failure]}"
	// withSecret rules out a rerun in a build that has the secret.
	withSecret = ", environment: {TOKEN: {from_secret: token}}"
)

// killAt has the node kill a step that was last seen at so many MiB, and gives the runner a moment.
func (w *world) killAt(step string, memory int64) {
	w.Use(step, memory*quantity.MiB, 0)
	time.Sleep(time.Second)
	w.OOMKill(step)
	time.Sleep(10 * time.Second)
}

// expectRequests compares the memory of the pod's first containers, in MiB.
func (w *world) expectRequests(want ...int64) {
	w.t.Helper()
	var got []int64
	for _, container := range w.Pods()[0].Spec.Containers[:len(want)] {
		got = append(got, container.Resources.Requests.Memory().Value()/quantity.MiB)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("the pod requests %v MiB, want %v", got, want)
	}
}

func TestAStepThatItsNodeKillsRunsAgainWithNoSettingAndNoNotification(t *testing.T) {
	for name, c := range map[string]struct {
		role       kubetest.Rule
		keys       string
		seen, next int64
	}{
		"beyond its request":     {nil, "", 400, 900},
		"far beyond it":          {nil, "", 800, 1200},
		"within its request":     {nil, "", 250, 300},
		"under the old Role":     {oldRole, "", 400, 900},
		"that may fail":          {nil, ", failure: ignore", 400, 900},
		"that fails fast":        {nil, ", failure: fast", 400, 900},
		"that has further tries": {nil, ", retries: 2", 400, 900},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.repeats = []string{"held"}
				r := w.start(c.role, learn(sizing.Apply))
				build := w.push("resources: {reserve: sum}", "held"+asks300+c.keys, "two"+asks300, notify+asks300)
				w.killAt("held", c.seen)
				w.expectRequests(c.next, 300)
				w.Release("held")
				w.expect(build, drone.StatusPassing, "")
				w.expectBegun("held", "held", "two")
				w.expectSteps(build, "held (attempt 1): failure", "two (attempt 1): skipped", "notify (attempt 1): skipped", "held: success", "two: success", "notify: skipped")
				w.expectInLog(build, "held (attempt 1)", "the node ran out of memory", "as attempt 2 of 4")
				w.expectInLog(build, "held", `Attempt 1 was cut short: step "held" was killed`)
				if !r.hasMetric(`stage_reruns_total{reason="out_of_memory"} 1`) {
					t.Error("the rerun is not counted")
				}
			})
		})
	}
}

func TestAKillRaisesTheStepThatWasBeyondItsRequestAndTeachesOnlyOfThat(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"one", "held-victim", "held-greedy", "held-modest"}
		w.start(nil, learn(sizing.Apply))
		const beside = asks300 + ", depends_on: [one]"
		build := w.push("resources: {reserve: sum}", "held-victim"+beside, "held-greedy"+beside, "held-modest"+beside, "one"+asks300)
		w.Use("held-greedy", 700*quantity.MiB, 0)
		w.Use("held-modest", 20*quantity.MiB, 0)
		w.killAt("held-victim", 250)
		w.expectRequests(300, 1050, 300)
		for _, step := range w.repeats {
			w.Release(step)
		}
		w.expect(build, drone.StatusPassing, "")
		w.expectInLog(build, "held-modest (attempt 1)", `step "held-victim" was killed`, "as attempt 2 of 4")
		for _, step := range w.stored().Steps {
			if got := step.Runs[0].TooSmall / quantity.MiB; got != map[string]int64{"held-greedy": 700}[step.Name] {
				t.Errorf("the history has %d MiB as too little for %s", got, step.Name)
			}
		}
	})
}

func TestAServiceThatItsNodeKillsRunsAgain(t *testing.T) {
	for name, kill := range map[string]func(*world){
		"with all its processes": func(w *world) { w.killAt("held-db", 400) },
		"with one, so that a step fails": func(w *world) {
			w.Use("held-db", 400*quantity.MiB, 1)
			w.Exit("held", 1, false)
			time.Sleep(10 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.repeats = []string{"held-db", "held"}
				w.start(nil, learn(sizing.Apply))
				build := w.push("resources: {reserve: sum}", "held-db, detach: true"+asks300, "held"+asks300, notify)
				kill(w)
				w.expectRequests(900, 300)
				w.Release("held")
				w.expect(build, drone.StatusPassing, "")
				w.expectBegun("held-db", "held", "held-db", "held")
				w.expectInLog(build, "held (attempt 1)", `service "held-db"`, "as attempt 2 of 4")
			})
		})
	}
}

func TestAStepThatIsKilledWhileItWaitsCostsARerunBeforeAnyIsRuledOut(t *testing.T) {
	for name, keys := range map[string]string{"at its gate": "", "as a placeholder": ", pull: always"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.repeats = []string{"held"}
				w.start(nil)
				build := w.push("", "held", "deploy, rerun: false", "last"+keys)
				w.OOMKill("last")
				time.Sleep(time.Second)
				w.Release("held")
				w.expect(build, drone.StatusPassing, "")
				w.expectBegun("held", "held", "deploy", "last")
				w.expectInLog(build, "held", `the container in which step "last" waited`)
			})
		})
	}
}

func TestAKillThatAllowsNoRerunIsAFailureAsAnyOther(t *testing.T) {
	for name, c := range map[string]struct {
		keys   string
		option dronetest.PushOption
		words  string
	}{
		"at its limit":  {", resources: {limits: {memory: 450MiB}}", dronetest.Public(), "at its limit of 450MiB"},
		"with a secret": {withSecret, dronetest.Secret("token", "hunter2"), `step "held" has a secret and may have begun. If it is safe to repeat, add "rerun: 2"`},
		"for a tag":     {"", dronetest.Tag("v1"), "as this is a tag"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.start(nil)
				build := w.Push(pipeline("", "held"+c.keys, notify), c.option)
				time.Sleep(5 * time.Second)
				w.killAt("held", 400)
				w.expect(build, drone.StatusFailing, c.words)
				w.expectSteps(build, "held: failure", "notify: success")
			})
		})
	}
}

func TestALeakEndsOnceItsSizeCannotRise(t *testing.T) {
	const evicted = "The node was low on resource: memory. Container held was using 900Mi, request is 1Mi, has larger consumption of memory."
	for status, lose := range map[string]func(*world){
		drone.StatusFailing: func(w *world) { w.killAt("held", 900) },
		drone.StatusError:   func(w *world) { w.evict(evicted); time.Sleep(10 * time.Second) },
	} {
		inWorld(t, func(w *world) {
			w.repeats = []string{"held"}
			w.start(nil, func(c *config.Config) { c.Resources.MaxMemory = config.Bytes(500 * quantity.MiB) })
			build := w.push("", "held"+asks300)
			lose(w)
			w.expectRequests(500)
			lose(w)
			w.expect(build, status, "no larger one is to be had")
			w.expectBegun("held", "held")
		})
	}
}

func TestARaisedSizeThatFitsNoNodeIsCutDownAndNotBelowWhatWasUsed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		w.SetNodeMemory(quantity.GiB)
		w.start(nil)
		build := w.push("", "held"+asks300)
		w.killAt("held", 800)
		time.Sleep(3 * time.Minute)
		if got := w.Pods()[0].Spec.Containers[0].Resources.Requests.Memory().Value(); got < 800*quantity.MiB || got > quantity.GiB {
			t.Errorf("the pod requests %s", quantity.FormatBytes(got))
		}
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
		w.expectBegun("held", "held")
	})
}

func TestAKillThatNoRunnerSawRunsAgainAfterTheTakeover(t *testing.T) {
	for name, role := range roles {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.repeats = []string{"held"}
				first := w.start(role, learn(sizing.Apply))
				build := w.push("resources: {reserve: sum}", "held"+asks300, "deploy, rerun: false", notify)
				first.kill()
				w.killAt("held", 400)
				w.start(role, learn(sizing.Apply))
				time.Sleep(takeover)
				w.expectRequests(900)
				w.Release("held")
				w.expect(build, drone.StatusPassing, "")
				w.expectBegun("held", "held", "deploy")
			})
		})
	}
}

func TestRulingRerunsOutCostsAtMostOneWriteOfTheLeaseAndNoneOfThePod(t *testing.T) {
	writes := func(header string, steps ...string) (pod, lease int32) {
		var pods, leases atomic.Int32
		inWorld(t, func(w *world) {
			w.start(func(r kubetest.Request) error {
				if counter := map[string]*atomic.Int32{"pods": &pods, "leases": &leases}[r.Resource]; counter != nil && r.Verb == "update" {
					counter.Add(1)
				}
				return nil
			})
			w.expect(w.Push(pipeline(header, steps...), dronetest.Secret("token", "hunter2")), drone.StatusPassing, "")
		})
		return pods.Load(), leases.Load()
	}
	for steps, more := range map[string]int32{"one;two": 0, "one" + withSecret + ";two" + withSecret: 0, "one;two" + withSecret + ";three" + withSecret: 1} {
		podsWithout, leasesWithout := writes("rerun: 0", strings.Split(steps, ";")...)
		if pods, leases := writes("", strings.Split(steps, ";")...); pods != podsWithout || leases > leasesWithout+more {
			t.Errorf("%s: %d writes of the pod and %d of the Lease, and %d and %d without reruns", steps, pods, leases, podsWithout, leasesWithout)
		}
	}
}
