package daemon

import (
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
)

// handovers are the ways in which a stage reaches another runner.
var handovers = map[string]func(*runner){"a handover": func(r *runner) { r.stop() }, "a crash": (*runner).kill}

func TestAPluginTimesOutByItsOwnStartAfterATakeover(t *testing.T) {
	for name, end := range handovers {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first, began := w.start(nil), time.Now()
				build := w.Push("kind: pipeline\ntype: kubernetes\nname: default\nclone: {disable: true}\nsteps: [{name: held, image: plugins/s3, timeout: 2m}]")
				time.Sleep(30 * time.Second)
				end(first)
				w.start(nil)
				w.expect(build, drone.StatusFailing, "its timeout of 2m")
				if took := time.Since(began); took < 2*time.Minute || took > 2*time.Minute+3*time.Second {
					t.Errorf("the build took %s", took)
				}
			})
		})
	}
}

func TestASuccessorFailsAServiceOnlyIfItDoesNotGetReady(t *testing.T) {
	const service = "services: [{name: held-db, image: postgres, ready: {port: 5432, timeout: 1m}}]"
	for name, end := range handovers {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first := w.start(nil)
				build := w.push(service, "test")
				end(first)
				w.start(nil)
				w.expect(build, drone.StatusError, "was not ready within 1m")
				w.expectBegun("held-db")
			})
			inWorld(t, func(w *world) {
				first := w.start(nil)
				build := w.push(service, "held")
				w.Listen("held-db")
				time.Sleep(5 * time.Second)
				end(first)
				w.start(nil)
				time.Sleep(takeover + 2*time.Minute)
				w.Release("held")
				w.expect(build, drone.StatusPassing, "")
			})
		})
	}
}
