package daemon

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// allowOneRead has any read of the details but the first end the stage with an error.
func (w *world) allowOneRead() {
	w.After(dronetest.Detail, func(*dronetest.Call) { w.FailDetails(true) })
	w.t.Cleanup(func() {
		if reads := len(w.Calls(dronetest.Detail)); reads != 1 {
			w.t.Errorf("the details were read %d times", reads)
		}
	})
}

func (w *world) outage(length time.Duration) {
	w.Stop()
	time.Sleep(length)
	w.Resume()
	time.Sleep(10 * time.Second)
}

// cancelUnheard cancels a build while the runners cannot reach the server.
func (w *world) cancelUnheard(build *dronetest.Build) {
	until := time.Now().Add(time.Minute)
	w.BeforeAny(func(call *dronetest.Call) {
		if time.Now().Before(until) {
			call.Drop()
		}
	})
	w.Restart()
	build.Cancel()
}

func TestAStagePassesThroughOutagesWithOneReadOfItsDetails(t *testing.T) {
	for _, role := range []kubetest.Rule{nil, oldRole} {
		inWorld(t, func(w *world) {
			w.allowOneRead()
			w.start(role)
			build := w.push("", "held", "two")

			w.outage(5 * time.Second)
			w.outage(5 * time.Minute)
			w.Stop()
			w.Release("held")
			w.outage(time.Minute)

			w.expect(build, drone.StatusPassing, "")
		})
	}
}

func TestACancellationStopsAStageWithOneReadOfItsDetails(t *testing.T) {
	for name, cancel := range map[string]func(*world, *dronetest.Build){
		"heard":  func(_ *world, build *dronetest.Build) { build.Cancel() },
		"missed": (*world).cancelUnheard,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.allowOneRead()
				r := w.start(nil)
				build := w.push("", "held", "two")

				cancel(w, build)
				time.Sleep(2 * time.Minute)

				w.expect(build, drone.StatusKilled, "")
				w.expectBegun("held")
				if log := build.Log("held"); !strings.Contains(log, "held runs") || r.resultReason() != "cancelled" {
					w.t.Errorf("the reason is %q, and the log %q", r.resultReason(), log)
				}
			})
		})
	}
}

func TestAStageThatEndsDuringAnOutageDoesNotPassOverACancellation(t *testing.T) {
	inWorld(t, func(w *world) {
		w.allowOneRead()
		w.start(nil)
		build := w.push("", "held")

		w.cancelUnheard(build)
		w.Release("held")
		time.Sleep(2 * time.Minute)

		w.expect(build, drone.StatusKilled, "")
	})
}

// The server tells the watchers of a cancellation, then the Git host, and only then ends the stage.
func TestACancellationThatIsStillAtWorkAfterAGapInTheWatchStopsItsStage(t *testing.T) {
	for name, gap := range map[string]func(w *world, first *runner, meanwhile func()){
		"a takeover": func(w *world, first *runner, meanwhile func()) {
			first.stop()
			meanwhile()
			w.start(nil)
		},
		"a restart of the server": func(w *world, _ *runner, meanwhile func()) {
			w.Stop()
			time.Sleep(1234 * time.Millisecond) // between two tries of the watch
			w.Resume()
			meanwhile()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.allowOneRead()
				first := w.start(nil)
				build := w.push("", "held", "deploy")
				gap(w, first, func() { build.BeginCancel() })
				time.Sleep(4 * time.Second)

				build.Cancel()
				time.Sleep(time.Minute)
				w.Release("held")
				time.Sleep(time.Minute)

				w.expect(build, drone.StatusKilled, "")
				w.expectBegun("held")
			})
		})
	}
}

// A cancellation passes over a stage that is reported after it was listed, as it is by a successor that checks on it.
func TestACancellationThatPassesOverAStageAtItsTakeoverStopsIt(t *testing.T) {
	for name, c := range map[string]struct {
		leave func(*runner)
		steps []string
		ended bool
	}{
		"a handover":                          {func(r *runner) { r.stop() }, []string{"held", "deploy"}, false},
		"a handover as the last step ends":    {func(r *runner) { r.stop() }, []string{"held"}, true},
		"a crash":                             {(*runner).kill, []string{"held", "deploy"}, false},
		"a crash, with the next step to come": {(*runner).kill, []string{"held", "held-next", "deploy"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first := w.start(nil)
				// The first step's receipt comes after the write of the Lease that its pod needs.
				w.After(dronetest.BeginStep, dronetest.Once(func(*dronetest.Call) { time.Sleep(time.Second) }))
				build := w.push("", c.steps...)
				c.leave(first)
				if c.ended {
					w.Release("held")
				}
				time.Sleep(time.Second)
				finish := sync.OnceFunc(build.BeginCancel())
				w.After(dronetest.BeginStage, func(call *dronetest.Call) {
					if call.Status == http.StatusOK {
						finish()
					}
				})

				w.start(nil).awaitTakeover()
				time.Sleep(5 * time.Second)
				w.Release("held")
				w.Release("held-next")
				time.Sleep(time.Minute)

				w.expect(build, drone.StatusKilled, "")
				if slices.Contains(w.Begun(), "deploy") {
					w.t.Error("the cancelled build went on")
				}
			})
		})
	}
}

func TestARecordThatLagsBehindItsStepsCostsNoRead(t *testing.T) {
	for _, role := range []kubetest.Rule{nil, oldRole} {
		inWorld(t, func(w *world) {
			w.allowOneRead()
			first := w.start(role)
			build := w.push("", "held", "two", "held-next", "four")
			w.Release("held")
			build.WaitLive("held-next", "runs")
			first.kill()

			w.start(role).awaitTakeover()
			w.Release("held-next")

			w.expect(build, drone.StatusPassing, "")
		})
	}
}

// A restored database gives a stage's ID to another, which has the same version once it runs.
func TestAStageThatWasLongWithoutARunnerIsNotTakenForAnotherWithItsID(t *testing.T) {
	for name, isOver := range map[string]bool{"that runs": false, "that is over": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first := w.start(oldRole)
				other := w.push("", "held", "two")
				first.stop()
				w.editRecord(func(_ *record.Lease, state *record.State) { state.Stage.Created -= 3600 })
				if isOver {
					other.Cancel()
				}
				before := other.Stage()
				time.Sleep(3 * time.Minute)

				w.start(oldRole)
				w.Release("held")
				time.Sleep(time.Minute)

				if diff := cmp.Diff(before, other.Stage()); diff != "" {
					w.t.Errorf("the other stage has changed:\n%s", diff)
				}
				if log, stored := other.StoredLog("held"); stored {
					w.t.Errorf("the other stage has got the log %q", log)
				}
			})
		})
	}
}

func TestAStageThatWasLongWithoutARunnerGoesOnAfterOneRead(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.start(nil)
		build := w.pushWithSecrets("the-first-value", "the-other-value")
		first.stop()
		w.changeSecret("small", "the-second-value")
		time.Sleep(3 * time.Minute)

		w.start(nil)
		w.Release("held")

		w.expect(build, drone.StatusPassing, "")
		w.expectLog(build, "held", bothMasked)
		w.expectReads(2)
	})
}

func TestAStageThatAFailedReadHasEndedIsNotCalledCancelled(t *testing.T) {
	inWorld(t, func(w *world) {
		w.allowOneRead()
		w.FailDetails(true)
		r := w.start(nil)

		build := w.push("", "one")

		w.expect(build, drone.StatusError, dronetest.ExtensionFault)
		if r.resultReason() != "server" || r.logged("cannot run the stage") != 1 {
			w.t.Errorf("the reason is %q", r.resultReason())
		}
	})
}

func TestARunningStageThatTheServerHasEndedIsStoppedAndNotCalledCancelled(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(nil)
		build := w.push("", "held", "two")
		w.FailDetails(true)
		w.readDetails(build)

		w.outage(5 * time.Second)

		w.expect(build, drone.StatusError, dronetest.ExtensionFault)
		w.expectBegun("held")
		if said := build.Text(); r.resultReason() != "ended_by_server" || strings.Contains(said, "cancel") || !strings.Contains(said, "the Drone server has ended the stage") {
			w.t.Errorf("the reason is %q, and the runner has said %q", r.resultReason(), said)
		}
	})
}

// readDetails does so as another runner.
func (w *world) readDetails(build *dronetest.Build) {
	request, _ := http.NewRequest(http.MethodGet, fmt.Sprintf("http://%s/rpc/v2/stage/%d", w.Address, build.Stage().ID), nil)
	request.Header.Set("X-Drone-Token", w.Secret)
	response, err := (&http.Transport{DialContext: w.Dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		w.t.Fatal(err)
	}
	_ = response.Body.Close()
}

func TestTheLeaseOfARunnerThatNeverGotTheStageGoesWithNoRead(t *testing.T) {
	inWorld(t, func(w *world) {
		w.allowOneRead()
		loser := w.start(nil)
		w.Before(dronetest.Accept, dronetest.Once(func(call *dronetest.Call) { loser.kill(); call.Drop() }))
		build := w.push("", "one")

		w.start(nil)
		time.Sleep(2 * takeover)

		w.expect(build, drone.StatusPassing, "")
	})
}

func TestTheLeaseOfAStageThatHasPassedGoesWithNoRead(t *testing.T) {
	for name, afterOutage := range map[string]bool{"at once": false, "after an outage": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.allowOneRead()
				first := w.start(nil)
				w.After(dronetest.EndStage, func(*dronetest.Call) { first.kill() })
				build := w.push("", "held")
				if afterOutage {
					w.outage(5 * time.Second)
				}
				w.Release("held")
				build.Wait()

				w.start(nil)
				time.Sleep(2 * takeover)

				w.expect(build, drone.StatusPassing, "")
			})
		})
	}
}

func TestTheRemovalOfAPassedStagesPodCostsNoRead(t *testing.T) {
	for name, leaseIsLate := range map[string]bool{"a pod that names its Lease": false, "a pod that was made before its Lease": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.allowOneRead()
				w.start(func(r kubetest.Request) error {
					if leaseIsLate && r.Verb == "create" && r.Resource == "leases" && len(w.Calls(dronetest.Batch)) == 0 {
						return kubetest.ErrDown
					}
					return nil
				})
				build := w.push("", "held")
				w.start(oldRole)
				for len(w.Names("leases")) == 0 {
					time.Sleep(10 * time.Millisecond)
				}

				w.Release("held")
				w.expect(build, drone.StatusPassing, "")
				time.Sleep(10 * takeover)
			})
		})
	}
}

// A successor that took the Lease's version for exact would think that the server has ended the stage, and leave it running.
func TestAStageGoesOnWhoseRunnerDiedAsItCheckedOnIt(t *testing.T) {
	for _, role := range []kubetest.Rule{nil, oldRole} {
		inWorld(t, func(w *world) {
			first := w.start(role)
			build := w.push("", "held")
			w.After(dronetest.BeginStage, func(call *dronetest.Call) {
				if call.Status == 200 {
					first.kill()
				}
			})
			w.outage(5 * time.Second)

			w.start(role).awaitTakeover()
			w.Release("held")

			w.expect(build, drone.StatusPassing, "")
		})
	}
}

// resultReason gives the reason with which the runner's last stage has ended.
func (r *runner) resultReason() (reason string) {
	for _, entry := range r.hook.AllEntries() {
		if entry.Message == "done with the stage" {
			reason = fmt.Sprint(entry.Data["reason"])
		}
	}
	return reason
}
