//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// countingAround gives a pipeline whose step "count" prints 1 to 100, calls the
// witness, and prints 101 to 200. Its step "next" calls the witness as name-next.
func countingAround(witness *harness.Witness, name string) string {
	return fmt.Sprintf(`
steps:
- {name: count, image: alpine, commands: [seq 100, "%s", seq 101 200]}
- {name: next, image: alpine, commands: ["%s"]}
`, witness.Command(name), witness.Command(name+"-next"))
}

func TestBuildsCarryOnWhenTheAPIServerIsAwayFor30Seconds(t *testing.T) {
	h := harness.New(t, harness.Alone())
	h.Daemon()
	h.DaemonAs(harness.OldRole(), "DRONE_RUNNER_LABELS=role:old")
	witness := h.Witness()
	releaseDuring, releaseOld, releaseAfter := witness.Hold("during"), witness.Hold("old"), witness.Hold("after")
	endsDuring, endsAfter := h.Build(countingAround(witness, "during")), h.Build(countingAround(witness, "after"))
	oldRole := h.Build("node: {role: old}" + countingAround(witness, "old"))
	cancelled := h.Build(endlessStep)
	awaitLine(h, endsDuring, "count", "100")
	awaitLine(h, endsAfter, "count", "100")
	awaitLine(h, oldRole, "count", "100")
	cancelled.WaitLive("wait", "lingering")

	h.Lab("kill-api")
	outage := time.After(30 * time.Second)
	releaseDuring()
	releaseOld()
	queued := h.Build(passingStep)
	cancelled.Cancel()
	h.HasLines(cancelled.Log("wait"), "lingering")
	queued.WaitLive("test", "waiting for the Kubernetes API server")
	<-outage
	h.Lab("start-api")
	releaseAfter()

	for _, build := range h.Builds()[:3] {
		h.Expect(build, "success")
		expectCountTo(t, h, build.Log("count"), 200)
	}
	witness.Expect(1, "during", "during-next", "old", "old-next", "after", "after-next")
	h.Expect(queued, "success")
	h.Expect(cancelled, "killed")
	expectOneReadOfEachStage(t, h)
}

func expectOneReadOfEachStage(t *testing.T, h *harness.Harness) {
	t.Helper()
	if reads, stages := len(h.Calls(dronetest.Detail)), len(h.Builds()); reads != stages {
		t.Errorf("the details of %d stages were read %d times", stages, reads)
	}
}

// A real API server does this for too short a time to be caught at it.
func TestAnAPIServerThatHasNotReadTheRolesYetFailsNoBuildAndCostsNoPermission(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	api := h.APIProxy(harness.FullRole())
	var away, starting atomic.Bool
	api.On("", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case away.Load():
			panic(http.ErrAbortHandler)
		case starting.Load():
			harness.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden, `pods is forbidden: User "runner" cannot get resource "pods" in API group ""`)
		default:
			next.ServeHTTP(w, r)
		}
	})
	daemon := h.Daemon(api.Env, "DRONE_ENGINE_LEASE=6s")
	witness := h.Witness()
	release := witness.Hold("count")
	running := h.Build(countingAround(witness, "count"))
	awaitLine(h, running, "count", "100")
	awaitMore := func(kinds ...string) {
		for _, kind := range kinds {
			before := api.Count(kind)
			h.Until("two more requests to "+kind, func() bool { return api.Count(kind) >= before+2 })
		}
	}

	away.Store(true)
	api.Cut("")
	awaitMore("log pods")
	starting.Store(true)
	away.Store(false)
	release()
	queued := h.Build(passingStep)
	awaitMore("create pods", "update pods", "log pods")
	starting.Store(false)

	h.Expect(running, "success")
	expectCountTo(t, h, running.Log("count"), 200)
	h.Expect(queued, "success")
	h.Lacks(daemon.Output(), "no permission")
}

func TestABuildCarriesOnThroughARestartOfTheDroneServer(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	witness := h.Witness()
	releaseDuring, releaseAfter := witness.Hold("during"), witness.Hold("after")
	endsDuring, endsAfter := h.Build(countingAround(witness, "during")), h.Build(countingAround(witness, "after"))
	cancelled := h.Build("steps: [{name: wait, image: alpine, commands: [echo old-line, '" + witness.Command("after") + "', echo new-line, sleep 600]}]")
	awaitLine(h, endsDuring, "count", "100")
	awaitLine(h, endsAfter, "count", "100")
	cancelled.WaitLive("wait", "old-line")

	h.Stop()
	releaseDuring()
	witness.Wait("during-next")
	h.Resume()
	releaseAfter()
	cancelled.WaitLive("wait", "new-line")
	cancelled.Cancel()

	for _, build := range h.Builds()[:2] {
		h.Expect(build, "success")
		h.ExpectSteps(build, "count: success", "next: success")
		expectCountTo(t, h, build.Log("count"), 200)
	}
	witness.Expect(1, "during", "during-next", "after-next")
	if log := harness.Printed(cancelled.Log("wait")); log != "old-line\nnew-line\n" {
		t.Errorf("the cancelled step's log is %q", log)
	}
	h.Expect(cancelled, "killed")
	h.Expect(h.Build(passingStep), "success")
	expectOneReadOfEachStage(t, h)
}
