//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

func TestAStageSurvivesARunnerThatIsKilledBeforeItHasAPod(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]dronetest.Kind{"as it accepts": dronetest.Accept, "as it reads the details": dronetest.Detail, "as it announces the steps": dronetest.BeginStage} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t)
			doomed, relay := h.Daemon(shortLease), newRelay(h)
			h.After(call, dronetest.Once(func(*dronetest.Call) { doomed.Kill() }))
			relay.push(dronetest.Public()) // or the steps' IDs would die with the runner
			doomed.Wait()
			h.Daemon()
			relay.expectUnharmed(t)
		})
	}
}

// leasedState reads the record of the test's only stage from its Lease.
func leasedState(t *testing.T, h *harness.Harness) (state record.State, ok bool) {
	leases, err := h.Leases().List(t.Context(), metav1.ListOptions{})
	if err != nil || len(leases.Items) != 1 {
		return record.State{}, false
	}
	_, packed, _ := keeperOf(h).Read(&leases.Items[0].ObjectMeta)
	state, err = packed.Unpack()
	return state, err == nil
}

func TestAStageWhosePodIsDeletedWhileNoDaemonWatchesIsEnded(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	doomed := h.Daemon(shortLease)
	build := h.Build("rerun: 0" + finishedThenEndless)
	build.WaitLive("wait", "lingering")
	h.Until("the Lease to have the second step", func() bool {
		state, _ := leasedState(t, h)
		return len(state.Steps) == 3 && state.Steps[1].Result.Status == drone.StatusRunning
	})
	doomed.Kill()
	h.Kubectl("delete", "pod", h.Pod(build).Name, "--force", "--grace-period=0")
	h.Daemon()

	expectFailure(t, h, build, "error", "wait", "was deleted")
	h.ExpectSteps(build, "done: success", "wait: error", "later: skipped")
	expectPods(t, h, build, 1)
}

func TestALongStepOutlivesAnyNumberOfRunners(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	daemon, witness := h.Daemon(shortLease), h.Witness()
	release := witness.Hold("silent")
	build := h.Build(`
services:
- {name: chatty, image: alpine, commands: ['while :; do echo tick; sleep 0.2; done']}
steps:
- {name: silent, image: alpine, commands: ["` + witness.Command("silent") + `"]}
`)
	witness.Wait("silent")
	for range schedule.MaxCrashes {
		daemon.Kill()
		daemon = h.Daemon(shortLease)
		daemon.WaitOutput("taking the stage over")
		h.Until("the successor to catch up", func() bool {
			state, ok := leasedState(t, h)
			return ok && state.Crashes == 0
		})
	}
	release()

	h.Expect(build, "success")
	witness.Expect(1, "silent")
}

func TestAHolderWhoseWritesAreRefusedDoesNothingOnceItsLeaseHasLapsed(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	api := h.APIProxy(harness.FullRole())
	refused, relay := h.Daemon(api.Env, shortLease), newRelay(h)
	release := relay.witness.Hold("second")
	relay.push()
	relay.WaitLive("second", "before")
	var refusals atomic.Int32
	api.On("update leases", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		refusals.Add(1)
		harness.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden, "a webhook says no")
	})
	h.Until("the lease to lapse", func() bool { return refusals.Load() > 4 })
	release()
	h.WaitPod(relay.Build, "to show the step's end", func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			return status.Name == "second" && status.State.Terminated != nil
		})
	})
	before := refusals.Load()
	h.Until("two more tries", func() bool { return refusals.Load() >= before+2 })
	relay.witness.Expect(0, "notify")
	if status := relay.Step("second").Status; status != drone.StatusRunning {
		t.Errorf("the lapsed holder has reported the step as %s", status)
	}

	refused.Kill()
	h.Daemon()
	relay.expectUnharmed(t)
}

func TestASuccessorThatCannotReadALogDoesNotTakeItsStepForUnbegun(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	doomed := h.Daemon(shortLease)
	build := h.Build(endlessStep)
	build.WaitLive("wait", "lingering")
	doomed.Kill()
	h.DaemonAs(harness.FullRole().Without("pods/log"))

	expectFailure(t, h, build, "error", "wait", `not known whether step "later" has begun`)
}

func TestALogAndAResultOutlastAServerThatFailsFor45Seconds(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	h.Daemon()
	relay := newRelay(h)
	release := relay.witness.Hold("second")
	relay.push()
	relay.WaitLive("second", "before")
	until := time.Now().Add(45 * time.Second)
	h.BeforeAny(func(call *dronetest.Call) {
		if time.Now().Before(until) {
			call.Status = http.StatusInternalServerError
		}
	})
	release()
	relay.expectUnharmed(t)
}

func TestARefusedWatchOfAllNamespacesFailsNoBuildAndLosesNoStage(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Setenv("DRONE_PRUNE_NAMESPACES", "*")
	stopping, relay := h.DaemonAs(harness.OldRole(), "DRONE_RUNNER_DRAIN_TIMEOUT=1s"), newRelay(h)
	stopping.WaitOutput("no permission to list and watch pods in all namespaces")
	release := relay.witness.Hold("second")
	relay.push()
	relay.WaitLive("second", "before")
	stopping.Stop()
	h.DaemonAs(harness.OldRole())
	release()
	relay.expectUnharmed(t)
}
