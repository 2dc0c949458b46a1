package daemon

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

const claims = "persistentvolumeclaims"

func cacheIsOn(c *config.Config) { c.Cache.StorageClass, c.Cache.Pool = "fast", 1 }

// pushCached starts a build of one step with a cache, and gives the runners a moment.
func (w *world) pushCached(step string, options ...dronetest.PushOption) *dronetest.Build {
	build := w.Push(pipeline("volumes: [{name: c, cache: {}}]", step+", volumes: [{name: c, path: /c}]"), options...)
	time.Sleep(5 * time.Second)
	return build
}

// expectCache waits for the build to pass, with one line on its cache.
func (w *world) expectCache(build *dronetest.Build, step, words string) {
	w.t.Helper()
	w.expect(build, "success", "")
	if log := build.Log(step); strings.Count(log, "the cache is") != 1 || !strings.Contains(log, words) {
		w.t.Errorf("the log of %s should say %q once:\n%s", step, words, log)
	}
}

func TestPullRequestsAndForksHaveCachesOfTheirOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(nil, cacheIsOn)
		for _, state := range []string{"cold, as it is new", "warm"} {
			w.expectCache(w.pushCached("a"+state[:4], dronetest.PullRequest("mallory/hello")), "a"+state[:4], state+" (10GiB, for fork mallory/hello)")
			w.expectCache(w.pushCached("b"+state[:4], dronetest.PullRequest(dronetest.Slug)), "b"+state[:4], state+" (10GiB, for pull requests)")
			w.expectCache(w.pushCached("c"+state[:4]), "c"+state[:4], state+" (10GiB, for the default branch)")
		}
		if !r.hasMetric(`caches_total{cause="new",state="cold"} 3`) || !r.hasMetric(`caches_total{cause="none",state="warm"} 3`) {
			t.Error("the metrics do not count three of each")
		}
	})
}

func TestAClaimStaysWithItsPodThroughACrashAndComesBackWarm(t *testing.T) {
	for name, rule := range map[string]kubetest.Rule{"with Leases": nil, "without": oldRole} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first := w.start(rule, cacheIsOn)
				held := w.pushCached("held")
				first.kill()
				w.start(rule, cacheIsOn)
				time.Sleep(5 * takeover)
				w.expectCache(w.pushCached("beside"), "beside", "other builds have all of its claims")
				w.Release("held")
				w.expectCache(held, "held", "it is new")
				w.expectCache(w.pushCached("after"), "after", "warm")
			})
		})
	}
}

func TestAClaimIsNotLentAgainOnceItsPodHasVanishedInAStep(t *testing.T) {
	for name, runnerDies := range map[string]bool{"under its runner": false, "with its runner": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first := w.start(nil, cacheIsOn, withoutReruns)
				w.expectCache(w.pushCached("first"), "first", "it is new")
				held := w.pushCached("held")
				if runnerDies {
					first.kill()
					w.start(nil, cacheIsOn, withoutReruns)
				}
				w.EditPods(func(*corev1.Pod) bool { return false })
				w.expect(held, "error", "")
				time.Sleep(time.Minute)
				w.expectCache(w.pushCached("after"), "after", "it is new")
			})
		})
	}
}

func TestACancelledBuildKeepsItsCacheOnABusyNodeAndLosesItOnADeadOne(t *testing.T) {
	for stopTakes, next := range map[time.Duration]string{time.Second: "warm", 30 * time.Second: "warm", 4 * time.Minute: "it is new"} {
		for name, rule := range map[string]kubetest.Rule{"with Leases": nil, "without": oldRole} {
			t.Run(stopTakes.String()+" "+name, func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.SetStopTime(stopTakes)
					for range 2 { // the other replica must not take the wait for a death
						w.start(rule, cacheIsOn, func(c *config.Config) { c.Engine.Lease = config.Duration(10 * time.Second) })
					}
					held := w.pushCached("held")
					held.Cancel()
					w.expect(held, "killed", "")
					time.Sleep(time.Minute)
					if left := w.Names("pods", "leases"); len(left) > 0 {
						t.Errorf("a minute after the cancellation, %v are left", left)
					}
					w.expectCache(w.pushCached("after"), "after", next)
				})
			})
		}
	}
}

func TestAPodThatCannotMountItsClaimIsReplacedOnceItsNodeShowsThatNothingRan(t *testing.T) {
	hang := func(w *world, stopTakes time.Duration) *dronetest.Build {
		w.HangClaims()
		w.SetStopTime(stopTakes)
		w.start(nil, cacheIsOn, func(c *config.Config) { c.Engine.StartTimeout = config.Duration(time.Minute) })
		return w.pushCached("test")
	}
	inWorld(t, func(w *world) { w.expectCache(hang(w, 30*time.Second), "test", "did not start with its claim") })
	inWorld(t, func(w *world) {
		w.expect(hang(w, 4*time.Minute), "error", "gets no pod without the claim")
		w.expectBegun()
	})
}

func TestTheNextBuildOfAQueueFindsTheClaimFree(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(func(r kubetest.Request) error {
			if r.Verb == "delete" && r.Resource == "pods" {
				time.Sleep(3 * time.Second)
			}
			return nil
		}, cacheIsOn)
		w.Push(pipeline("volumes: [{name: c, cache: {}}]", "first, volumes: [{name: c, path: /c}]")).Wait()
		w.expectCache(w.pushCached("second"), "second", "warm")
	})
}

func TestAPodThatWaitsForANodeTakesTheCacheThatABuildLeavesMeanwhile(t *testing.T) {
	for name, pool := range map[string]int{"in place of none": 1, "in place of a new one": 2} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				const asks = ", resources: {requests: {memory: %dMiB}}"
				w.SetNodeMemory(quantity.GiB)
				w.start(nil, cacheIsOn, func(c *config.Config) { c.Cache.Pool = pool })
				w.push("", fmt.Sprintf("held-other"+asks, 600))
				w.pushCached(fmt.Sprintf("held-first"+asks, 200))
				second := w.pushCached(fmt.Sprintf("second"+asks, 800))
				w.Release("held-first")
				time.Sleep(30 * time.Second)
				w.Release("held-other")
				w.expectCache(second, "second", "warm")
				w.expectBegun("held-other", "held-first", "second")
			})
		})
	}
}

func TestAPodThatIsRefusedOrSlowToMakeWithAClaimIsReplacedByOneWithout(t *testing.T) {
	for words, trouble := range map[string]func() error{
		"no claims here": func() error {
			return apierrors.NewForbidden(corev1.Resource("pods"), "pod", errors.New("no claims here"))
		},
		"took so long": func() error { time.Sleep(31 * time.Second); return kubetest.ErrDown },
	} {
		inWorld(t, func(w *world) {
			var met atomic.Bool
			w.start(func(r kubetest.Request) error {
				if r.Verb == "create" && r.Resource == "pods" && !met.Swap(true) {
					return trouble()
				}
				return nil
			}, cacheIsOn, func(c *config.Config) { c.Engine.PodRetries = 0 })
			w.expectCache(w.pushCached("first"), "first", words)
			w.expectCache(w.pushCached("second"), "second", "it is new")
		})
	}
}

func TestWithTheCacheOffNoRequestIsForAClaim(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(func(r kubetest.Request) error {
			if r.Resource == claims {
				t.Errorf("the runner asks for %v", r)
			}
			return nil
		})
		w.expectCache(w.pushCached("test"), "test", "DRONE_CACHE_STORAGE_CLASS")
	})
}

func TestARerunGetsAnotherClaimThanItsLostPod(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		w.start(nil, cacheIsOn)
		w.expectCache(w.pushCached("first"), "first", "it is new")
		build := w.push("rerun: 1\nvolumes: [{name: c, cache: {}}]", "held, volumes: [{name: c, path: /c}]")
		w.deletePods()
		time.Sleep(takeover)
		w.Release("held")
		w.expectCache(build, "held", "it is new")
		w.expectCache(w.pushCached("after"), "after", "warm")
	})
}

func TestACacheOutlastsTheWaitForANewNodeAndItsVolumeDriver(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(nil, cacheIsOn)
		w.expectCache(w.pushCached("first"), "first", "it is new")
		w.SetNodeMemory(1)
		w.SetDriverMissing(true)
		build := w.pushCached("second")
		time.Sleep(65 * time.Second)
		w.SetNodeMemory(0)
		time.Sleep(20 * time.Second)
		w.SetDriverMissing(false)
		w.expectCache(build, "second", "warm")

		w.SetDriverMissing(true)
		w.expectCache(w.pushCached("third"), "third", "no node with room can use its claim")
	})
}

func TestAPodThatItsNodeRefusesForItsClaimIsReplacedByOneWithout(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ReachAttachLimit()
		w.start(nil, cacheIsOn, func(c *config.Config) { c.Engine.PodRetries = 0 })
		w.expectCache(w.pushCached("test"), "test", "can attach no more volumes")
	})
}

func TestACacheIsFullOnlyByAFilesystemOfItsClaimsOwnSize(t *testing.T) {
	const gib = 1 << 30
	for name, c := range map[string]struct {
		volume kubetest.Volume
		next   string
	}{
		"its own":             {kubetest.Volume{Filesystem: 10 * gib, Used: 9 * gib}, "it is new"},
		"its own, rounded up": {kubetest.Volume{Capacity: 16 * gib, Filesystem: 16 * gib, Used: 15 * gib}, "it is new"},
		"the node's disk":     {kubetest.Volume{Filesystem: 40 * gib, Used: 36 * gib}, "warm"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.SetVolume(c.volume)
				allowLarge := func(c *config.Config) { c.Cache.MaxSize = 50 * gib }
				first := w.start(nil, cacheIsOn, allowLarge)
				build := w.pushCached("held")
				first.stop()
				w.start(nil, cacheIsOn, allowLarge)
				w.Release("held")
				w.expect(build, "success", "")
				w.SetVolume(kubetest.Volume{})
				w.expectCache(w.pushCached("after"), "after", c.next)
			})
		})
	}
}

func TestAStageWhoseLeaseHasLapsedBorrowsNoClaimUntilItIsRenewed(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(nil, cacheIsOn, w.oneAtATime)
		held, waiting := w.push("", "held"), w.pushCached("test")
		r.link.SetRule(func(request kubetest.Request) error {
			if request.Verb == "update" && request.Resource == "leases" {
				return kubetest.ErrDown
			}
			return nil
		})
		time.Sleep(takeover)
		held.Cancel()
		time.Sleep(time.Minute)
		if lent := w.Names(claims); len(lent) > 0 {
			t.Errorf("a stage that another runner may hold has borrowed %v", lent)
		}
		r.link.SetRule(nil)
		w.expectCache(waiting, "test", "it is new")
	})
}

func TestAPodGetsTheSizesOfItsCacheAndKeepsThemThroughATakeover(t *testing.T) {
	inWorld(t, func(w *world) {
		const warm, cold = 158, 474
		steps := []string{"held-new", "held-warm", "held-busy"}
		for _, step := range steps {
			w.teach(step, 100*quantity.MiB)
			w.teachAs(history.Class{ColdCache: true}, step, 300*quantity.MiB)
		}
		first := w.start(nil, cacheIsOn, learn(sizing.Apply))
		builds := map[string]*dronetest.Build{}
		for _, step := range steps {
			builds[step] = w.pushCached(step)
			w.Use(step, 50*quantity.MiB, 0)
			if step == "held-new" {
				w.Release(step)
				builds[step].Wait()
			}
		}
		first.kill()
		second := w.start(nil, cacheIsOn, learn(sizing.Apply))
		time.Sleep(takeover)
		for step, want := range map[string]int64{"held-warm": warm, "held-busy": cold} {
			w.Release(step)
			w.expect(builds[step], "success", "")
			if got := second.lineOf(step)["memory.requested"]; got != want*quantity.MiB {
				t.Errorf("%s had %v, want %dMiB", step, got, want)
			}
		}
		if log := builds["held-new"].Log("held-new"); strings.Count(log, "Reserved for") != 1 || !strings.Contains(log, "474MiB") || strings.Contains(log, "158MiB") {
			t.Errorf("the log should have one table, with the cold size:\n%s", log)
		}
		summary := w.stored().Summary()
		for i, want := range [][2]int{{1, 2}, {2, 1}, {1, 2}} {
			if got := [2]int{summary.Steps[i].Builds, summary.Others[0].Steps[i].Builds}; got != want {
				t.Errorf("%s has learned from %v warm and cold builds, want %v", summary.Steps[i].Step, got, want)
			}
		}
	})
}

func TestATagHasACopyOfTheDefaultBranchsCacheAlsoThroughATakeover(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.start(nil, cacheIsOn)
		w.expectCache(w.pushCached("early", dronetest.Tag("v1")), "early", "has none there")
		w.expectCache(w.pushCached("main"), "main", "it is new")
		held := w.pushCached("held", dronetest.Tag("v2"))
		first.kill()
		w.start(nil, cacheIsOn)
		time.Sleep(takeover)
		w.SetVolume(kubetest.Volume{Filesystem: 10 << 30, Used: 9 << 30}) // that is the pod's own volume
		w.Release("held")
		w.expectCache(held, "held", "a copy of the default branch's")
		w.SetVolume(kubetest.Volume{})
		w.expectCache(w.pushCached("after"), "after", "warm")
	})
}
