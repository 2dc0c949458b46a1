package daemon

import (
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
)

func TestStepsWaitForAServicesPortWithOrWithoutAProxyThatAcceptsOnAll(t *testing.T) {
	for _, c := range []struct {
		service string
		meshed  bool
	}{
		{"image: postgres", false},
		{"image: postgres", true},
		{"image: docker:dind, privileged: true", true},
	} {
		inWorld(t, func(w *world) {
			if c.meshed {
				w.InjectLinkerd()
			}
			w.start(oldRole)
			build := w.push("services: [{name: held-db, "+c.service+", ready: {port: 5432}}]", "test")
			time.Sleep(30 * time.Second)
			w.expectBegun("held-db")
			for _, pod := range w.Pods() {
				if needsShell := pod.Spec.Containers[0].StartupProbe.Exec != nil; needsShell != c.meshed {
					t.Errorf("%+v: the check needs a shell: %v", c, needsShell)
				}
			}
			w.Listen("held-db")
			w.expect(build, drone.StatusPassing, "")
		})
	}
}
