//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func stepAsking(millicores int, command string) string {
	return fmt.Sprintf("steps: [{name: test, image: alpine, commands: [%q], resources: {requests: {cpu: %d}}}]", command, millicores)
}

// queueUp pushes a build that has to wait for the quota, and returns once it does.
func queueUp(h *harness.Harness, millicores int, command string) *dronetest.Build {
	build := h.Build(stepAsking(millicores, command))
	build.WaitLive("test", "waiting its turn")
	return build
}

func expectOrder(t *testing.T, witness *harness.Witness, names ...string) {
	t.Helper()
	witness.Expect(1, names...)
	if !t.Failed() && !slices.IsSortedFunc(names, func(a, b string) int { return witness.Calls(a)[0].Compare(witness.Calls(b)[0]) }) {
		t.Errorf("the stages did not run in the order %v", names)
	}
}

func TestALargeStageIsNotPassedAtAQuotaAndWaitingStagesBlockNoOtherNamespace(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Quota("team", "requests.cpu: 30m")
	h.Setenv("DRONE_RESOURCE_REQUEST_CPU", "1m")
	daemon, witness := h.DaemonAs(harness.FullRole().With("namespaces", "create", "delete", "list"), "DRONE_RUNNER_CAPACITY=2"), h.Witness()
	release := witness.Hold("holder")
	h.Build(stepAsking(10, witness.Command("holder")))
	witness.Wait("holder")
	queueUp(h, 30, witness.Command("large"))
	small := queueUp(h, 10, witness.Command("small")) // it would fit beside the holder
	queueUp(h, 25, witness.Command("last"))

	h.Expect(h.Build("metadata: {namespace: drone-}"+passingStep, dronetest.Trusted()), "success")
	if waiting := daemon.Metric("drone_runner_stages_waiting"); waiting != 3 {
		t.Errorf("the gauge counts %v waiting stages, want 3", waiting)
	}
	release()
	for _, build := range h.Builds() {
		h.Expect(build, "success")
	}
	expectOrder(t, witness, "holder", "large", "small", "last")
	h.Contains(harness.Notes(small.Log("test")), "goes first to stages that came earlier (1)")
}

func TestStagesThatWaitForAQuotaKeepTheirOrderThroughAnUpgradeAndACrash(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Quota("one", "pods: 1")
	h.Setenv("DRONE_RUNNER_DRAIN_TIMEOUT", "1s")
	stopping, witness := h.Daemon(), h.Witness()
	release := witness.Hold("holder")
	h.Build(stepAsking(1, witness.Command("holder")))
	witness.Wait("holder")
	queueUp(h, 1, witness.Command("first"))
	queueUp(h, 1, witness.Command("second"))

	doomed := h.Daemon(shortLease)
	stopping.Stop()
	h.Until("the takeovers", func() bool { return doomed.Metric("drone_runner_stages_taken_over_total") == 3 })
	queueUp(h, 1, witness.Command("third"))
	doomed.Kill()
	h.Daemon()
	h.Daemon()
	queueUp(h, 1, witness.Command("fourth"))
	release()

	for _, build := range h.Builds() {
		h.Expect(build, "success")
	}
	expectOrder(t, witness, "holder", "first", "second", "third", "fourth")
}
