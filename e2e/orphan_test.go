//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

const finishedThenEndless = `
steps:
- {name: done, image: alpine, commands: [echo finished]}
- {name: wait, image: alpine, commands: [echo lingering, sleep 600]}
- {name: later, image: alpine, commands: [echo too late]}
`

// abandon kills a daemon once each of its builds is in its second step.
func abandon(daemon *harness.Daemon, builds ...*dronetest.Build) {
	for _, build := range builds {
		build.WaitLive("wait", "lingering")
		build.WaitStep("done", "success")
	}
	daemon.Kill()
}

// keeperOf can sign as the test's runners do.
func keeperOf(h *harness.Harness) record.Keeper {
	variables := map[string]string{}
	for _, variable := range h.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	return record.NewKeeper(variables["DRONE_RPC_HOST"], variables["DRONE_RPC_SECRET"])
}

func editPod(t *testing.T, h *harness.Harness, build *dronetest.Build, edit func(*corev1.Pod)) {
	t.Helper()
	known := h.Pod(build)
	pods := h.Core.Pods(known.Namespace)
	if err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, err := pods.Get(context.Background(), known.Name, metav1.GetOptions{})
		if err == nil {
			edit(pod)
			_, err = pods.Update(context.Background(), pod, metav1.UpdateOptions{})
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
}

// editLease changes the lease on a build's pod, and signs it as a runner would.
func editLease(t *testing.T, h *harness.Harness, build *dronetest.Build, edit func(*record.Lease)) {
	t.Helper()
	editPod(t, h, build, func(pod *corev1.Pod) {
		lease, state, _ := keeperOf(h).Read(&pod.ObjectMeta)
		edit(&lease)
		keeperOf(h).Write(&pod.ObjectMeta, lease, state)
	})
}

func awaitLapse(h *harness.Harness, build *dronetest.Build) {
	h.WaitPod(build, "to lose its lease", func(pod *corev1.Pod) bool {
		lease, _, ok := keeperOf(h).Read(&pod.ObjectMeta)
		return ok && lease.Lapsed(time.Now())
	})
}

// awaitOutliving waits until a runner that has just started could have taken the pod, had nobody renewed its lease.
func awaitOutliving(h *harness.Harness, build *dronetest.Build) {
	seen, _, _ := keeperOf(h).Read(&h.Pod(build).ObjectMeta)

	h.WaitPod(build, "to outlive the lease that it has now", func(*corev1.Pod) bool { return time.Since(seen.Until) > 3*time.Second })
}

func runToEnd(t *testing.T, h *harness.Harness, args ...string) string {
	t.Helper()
	process := h.Start(args...)
	if code := process.Wait(); code != 0 {
		t.Fatalf("%v exited with %d", args, code)
	}
	return process.Stdout()
}

func TestAStageThatCannotBeCarriedOnIsEndedWithTheReason(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	doomed := h.DaemonAs(harness.OldRole(), shortLease)
	newer, deleted := h.Build(finishedThenEndless), h.Build("rerun: 0"+finishedThenEndless)
	abandon(doomed, newer, deleted)
	editLease(t, h, newer, func(lease *record.Lease) { lease.Format = record.Format + 1 })
	// The pod goes while the lease seems to be live, so that no successor can have taken it.
	editLease(t, h, deleted, func(lease *record.Lease) { lease.Until = time.Now().Add(12 * time.Second) })

	successor := h.DaemonAs(harness.OldRole())
	successor.WaitOutput("taking the stage over")
	h.Kubectl("delete", "pod", h.Pod(deleted).Name, "--force", "--grace-period=0")

	expectFailure(t, h, newer, "error", "wait", "cannot be carried on", fmt.Sprint("format ", record.Format+1))
	h.HasLines(newer.Log("wait"), "lingering")
	expectFailure(t, h, deleted, "error", "wait", "was deleted")
	for _, build := range []*dronetest.Build{newer, deleted} {
		h.ExpectSteps(build, "done: success", "wait: error", "later: skipped")
	}
}

func TestPruneEndsOrphansAndTouchesNothingElse(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	keepGuessesSmall(h)
	doomed := h.DaemonAs(harness.FullRole().Without("leases"), shortLease) // so that the pods have the only records
	orphan, foreign, forged := h.Build(finishedThenEndless), h.Build(finishedThenEndless), h.Build(finishedThenEndless)
	abandon(doomed, orphan, foreign, forged)
	awaitLapse(h, orphan)
	awaitLapse(h, foreign)
	awaitLapse(h, forged)
	editPod(t, h, foreign, func(pod *corev1.Pod) {
		lease, state, _ := keeperOf(h).Read(&pod.ObjectMeta)
		record.NewKeeper("other.example.com", "its own secret").Write(&pod.ObjectMeta, lease, state)
	})
	editPod(t, h, forged, func(pod *corev1.Pod) {
		pod.Annotations[plan.AnnotationState] = string(record.State{Secrets: []string{"precious"}}.Pack())
	})
	live := h.Exec(endlessStep, "--build-number=99")
	live.WaitOutput("[wait] lingering")

	listed := runToEnd(t, h, "prune", "--dry-run")
	if orphan.Stage().Status != "running" {
		t.Errorf("a dry run made the stage %s", orphan.Stage().Status)
	}
	removed := runToEnd(t, h, "prune")

	for verb, output := range map[string]string{"would remove": listed, "removed": removed} {
		if want := verb + " pod " + h.Namespace + "/" + h.Pod(orphan).Name; !strings.HasPrefix(output, want) || strings.Count(output, "\n") != 1 {
			t.Errorf("want one line with %q, got:\n%s", want, output)
		}
	}
	expectFailure(t, h, orphan, "error", "wait", "is gone", "pruned")
	h.ExpectSteps(orphan, "done: success", "wait: error", "later: skipped")
	h.HasLines(orphan.Log("wait"), "lingering")
	if left := strings.Fields(h.Kubectl("get", "pods", "-o", "name")); len(left) != 3 {
		t.Errorf("want the other server's pod, the forged one and the live one, got %v", left)
	}

	foreign.Cancel()
	forged.Cancel()
	live.Kill()
	h.Kubectl("delete", "pods", "--all", "--force", "--grace-period=0")
}

func TestPruneRemovesWhatTheOldRunnerLeftOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	const name, pull = "drone-0123456789abcdefghij", "drone-jihgfedcba9876543210"
	h.Kubectl("apply", "-f", h.WriteFile("old.yml", `---
{apiVersion: v1, kind: Secret, metadata: {name: `+name+`}}
---
{apiVersion: v1, kind: Secret, metadata: {name: `+pull+`}}
---
apiVersion: v1
kind: Pod
metadata: {name: `+name+`, labels: {io.drone: "true", io.drone.name: `+name+`}}
spec:
  nodeSelector: {no: such-node}
  imagePullSecrets: [{name: `+pull+`}, {name: shared}]
  containers: [{name: step, image: alpine}]
`))
	h.Apply("{apiVersion: v1, kind: Secret, metadata: {name: shared}}")

	h.Contains(runToEnd(t, h, "prune", "--older-than=0s"), "nothing to remove")
	h.Contains(runToEnd(t, h, "prune", "--old-runner"), "nothing to remove")
	h.Contains(runToEnd(t, h, "prune", "--old-runner", "--older-than=0s"), "removed pod "+h.Namespace+"/"+name)

	if left := strings.TrimSpace(h.Kubectl("get", "pods,secrets", "-o", "name")); left != "secret/shared" {
		t.Errorf("want only the shared Secret, got:\n%s", left)
	}
}

// Such a pod belongs to no server, so another test's daemon that watches all namespaces could remove it first.
func TestADaemonRemovesThePodOfAnExecThatWasKilled(t *testing.T) {
	h := harness.New(t, harness.Alone())
	h.Setenv("DRONE_ENGINE_LEASE", "3s")
	run := h.Exec(endlessStep)
	run.WaitOutput("[wait] lingering")
	run.Kill()

	daemon := h.DaemonAs(harness.OldRole())

	h.WaitClean()
	h.Until("the removal to be counted", func() bool { return daemon.Metric("drone_runner_orphans_removed_total") == 1 })
}

func TestAReplicaNeverTouchesThePodOfALiveRunner(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	holder, relay := h.Daemon("DRONE_ENGINE_LEASE=6s"), newRelay(h)
	release := relay.witness.Hold("second")
	relay.push()
	relay.witness.Wait("second")
	replica := h.Daemon("DRONE_PRUNE_INTERVAL=1s")
	awaitOutliving(h, relay.Build)
	release()

	relay.expectUnharmed(t)
	expectTakeovers(t, 0, holder, replica)
}

func TestThePerStageNamespacesOfARunnerThatDiedAreRemoved(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	role, perStage := harness.OldRole().With("namespaces", "create", "delete", "list"), "DRONE_NAMESPACE_DEFAULT=drone-"
	doomed := h.DaemonAs(role, perStage, shortLease)
	build := h.Build(finishedThenEndless)
	abandon(doomed, build)
	build.Cancel()
	empty := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "drone-" + strings.ToLower(rand.Text()[:20]), Labels: map[string]string{plan.LabelManagedBy: plan.ManagedBy}}}
	keeperOf(h).Write(&empty.ObjectMeta, record.Lease{Holder: "gone", Until: time.Now(), Ended: true}, "")
	if _, err := h.Core.Namespaces().Create(context.Background(), empty, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}

	h.DaemonAs(role, perStage)

	h.HasLines(build.Log("wait"), "lingering")
	h.Until("the namespace with no pod to go", func() bool { return h.Kubectl("get", "namespace", empty.Name, "--ignore-not-found") == "" })
}

func TestAFailedStagesPodIsKeptForTheSetTimeWithItsContainersStopped(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	h.DaemonAs(harness.OldRole(), "DRONE_ENGINE_KEEP_FAILED=1h")
	build := h.Build(`
services:
- {name: web, image: lab/service}
steps:
- {name: test, image: alpine, commands: [echo evidence, exit 1]}
`)
	h.Expect(build, "failure")

	pod := h.WaitPod(build, "to stop", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })

	h.Contains(h.Kubectl("logs", pod.Name, "-c", "test"), "evidence")
	if secrets := h.Kubectl("get", "secrets", "-o", "name"); secrets != "" {
		t.Errorf("the kept pod still has %s", secrets)
	}
	if lease, _, _ := keeperOf(h).Read(&pod.ObjectMeta); time.Until(lease.Until).Round(20*time.Minute) != time.Hour {
		t.Errorf("the pod is kept until %v, and not for an hour", lease.Until)
	}

	// The hour passes.
	editLease(t, h, build, func(lease *record.Lease) { lease.Until = time.Now() })
	h.WaitClean()
}
