//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

const hugeSteps = `
steps:
- {name: test, image: alpine, commands: [echo too large], resources: {requests: {cpu: 900000}}}
- {name: small, image: alpine, commands: [echo too late], resources: {requests: {cpu: 100}}}
`

// mounting gives a pipeline whose one step mounts a volume called "data".
func mounting(source string) string {
	return "volumes: [{name: data, " + source + "}]" + passingStep + "  volumes: [{name: data, path: /data}]\n"
}

func TestAPodThatFitsNoNodeSaysWhyWhileItWaitsAndWhatItAsksForInTheEnd(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_ENGINE_CONTAINER_START_TIMEOUT=6", "DRONE_RESOURCE_RESERVE=sum")
	huge := h.Build(hugeSteps)
	misplaced := h.Build("node_selector: {no-such: label}" + passingStep)

	expectFailure(t, h, huge, "error", "test", "within 6s", "Insufficient cpu", "cpu 900100m", `"test" 900000m, "small" 100m`, "Lower resources.requests")
	h.ExpectSteps(huge, "test: error", "small: skipped")
	expectFailure(t, h, misplaced, "error", "test", "node affinity/selector", "Check node_selector")
	notes := strings.Split(harness.Notes(misplaced.Log("test")), "\n")
	waits := slices.DeleteFunc(notes, func(note string) bool { return !strings.Contains(note, "waiting for a node: ") })
	if len(waits) == 0 || len(slices.Compact(slices.Clone(waits))) != len(waits) {
		t.Errorf("want each of the scheduler's reasons once, got %q", waits)
	}
}

func TestAWaitForANodeFollowsTheSchedulersReasonAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	build := h.Build(mounting("claim: {name: disk}"), dronetest.Trusted())
	build.WaitLive("test", `persistentvolumeclaim "disk" not found`)

	h.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk},
  spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`)

	expectCancellable(t, h, build, "test", "unbound immediate PersistentVolumeClaims")
}

func TestAPodThatTheKubeletRefusesIsReplacedABoundedNumberOfTimes(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_ENGINE_POD_RETRIES=2")
	node := h.Kubectl("get", "nodes", "--output=jsonpath={.items[0].metadata.name}")
	build := h.Build("node_name: "+node+hugeSteps, dronetest.Trusted())

	expectFailure(t, h, build, "error", "test", "refused the pod (OutOfcpu)", "cpu 900100m", "resources.requests")
	h.Contains(harness.Notes(build.Log("test")), "trying a new pod (1 of 2)", "trying a new pod (2 of 2)")
	expectPods(t, h, build, 3)
}

func TestAPodThatIsLostBeforeAnyStepBeganIsReplaced(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	build := h.Build(mounting("config_map: {name: settings}"), dronetest.Trusted())
	lost := h.WaitPod(build, "to wait on its node", func(pod *corev1.Pod) bool { return len(pod.Status.ContainerStatuses) > 0 })

	h.Kubectl("delete", "pod", lost.Name, "--wait=false")
	build.WaitLive("test", "trying a new pod")
	h.Kubectl("create", "configmap", "settings")

	h.Expect(build, "success")
	h.Contains(harness.Notes(build.Log("test")), lost.Name+" was deleted")
	expectPods(t, h, build, 2)
}

func TestAMissingVolumeIsNamedWhileThePodWaitsAndInTheError(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	keepGuessesSmall(h)
	h.Setenv("DRONE_ENGINE_CONTAINER_START_TIMEOUT", "15")
	h.Setenv("DRONE_RESOURCE_REQUEST_CPU", "1m") // a node that other tests have filled would be another cause
	daemon := h.Daemon(jsonLogs)
	h.DaemonAs(harness.OldRole(), "DRONE_RUNNER_LABELS=role:old")
	claim := h.Build(mounting("claim: {name: disk}"), dronetest.Trusted())
	configMap := h.Build(mounting("config_map: {name: settings}"), dronetest.Trusted())
	secret := h.Build(mounting("secret: {name: keys}"), dronetest.Trusted())
	oldRole := h.Build("node: {role: old}\n"+mounting("secret: {name: keys}"), dronetest.Trusted())

	claim.WaitLive("test", "waiting for a node: ")
	expectFailure(t, h, claim, "error", "test", `persistentvolumeclaim "disk" not found`, `volume "data" (claim "disk")`, h.Namespace)
	configMap.WaitLive("test", "waiting on node ")
	expectFailure(t, h, configMap, "error", "test", `configmap "settings" not found`, `volume "data" (ConfigMap "settings")`)
	expectFailure(t, h, secret, "error", "test", `secret "keys" not found`, `volume "data" (Secret "keys")`)
	expectWait(t, h, daemon, claim, "wait.volume", 5)
	expectWait(t, h, daemon, configMap, "wait.volume", 5)
	oldRole.WaitLive("test", `or for volume "data"`)
	expectFailure(t, h, oldRole, "error", "test", `volume "data" (Secret "keys")`)
}

func TestAStageWaitsItsTurnAtAFullQuotaAndFailsAtOneThatIsTooSmall(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Quota("team", "limits.memory: 400Mi")
	h.Daemon("DRONE_RESOURCE_LIMIT_MEMORY=150MiB")
	holder := h.Build(endlessStep)
	holder.WaitLive("wait", "lingering")
	patient, impatient := h.Build(passingStep), h.Build(passingStep)
	tooLarge := h.Build(endlessStep + "- {name: third, image: alpine, commands: [echo too late]}")

	expectFailure(t, h, tooLarge, "error", "wait", "can never fit ResourceQuota team", "limits.memory=450Mi", "allows 400Mi", `"wait", with 150MiB from the runner's DRONE_RESOURCE_LIMIT_MEMORY`, "limits add up")
	expectCancellable(t, h, impatient, "test", "waiting its turn")
	patient.WaitLive("test", "waiting its turn")
	holder.Cancel()

	h.Expect(patient, "success")
	h.Contains(harness.Notes(patient.Log("test")), "ResourceQuota team is full", "limits.memory=150Mi")
}
