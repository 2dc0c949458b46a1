package daemon

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
)

// In these tests any read of the details but the first would end the stage with an error.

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
	for reason, cancel := range map[string]func(*world, *dronetest.Build){
		"cancelled":       func(_ *world, build *dronetest.Build) { build.Cancel() },
		"ended_by_server": (*world).cancelUnheard,
	} {
		t.Run(reason, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.allowOneRead()
				r := w.start(nil)
				build := w.push("", "held", "two")

				cancel(w, build)
				time.Sleep(2 * time.Minute)

				w.expect(build, drone.StatusKilled, "")
				w.expectBegun("held")
				if log := build.Log("held"); !strings.Contains(log, "held runs") || r.resultReason() != reason {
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
