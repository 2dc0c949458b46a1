package daemon

import (
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
)

func TestStepsWaitForAServicesPortWithOrWithoutAProxyThatAcceptsOnAll(t *testing.T) {
	for _, meshed := range []bool{false, true} {
		inWorld(t, func(w *world) {
			if meshed {
				w.InjectLinkerd()
			}
			w.start(oldRole)
			build := w.push("services: [{name: held-db, image: postgres, ready: {port: 5432}}]", "test")
			time.Sleep(30 * time.Second)
			w.expectBegun("held-db")
			if needsShell := w.Pods()[0].Spec.Containers[0].StartupProbe.Exec != nil; needsShell != meshed {
				t.Errorf("meshed: %v, and the check needs a shell: %v", meshed, needsShell)
			}
			w.Listen("held-db")
			w.expect(build, drone.StatusPassing, "")
		})
	}
}
