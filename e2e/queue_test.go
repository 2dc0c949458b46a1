//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const quickWork = "steps: [{name: work, image: alpine, commands: ['true']}]"

func TestAPodIsCutDownToASmallNodeAndWaitsWhileOtherPodsFillIt(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	placement := h.FaultNode(harness.PressureNode)
	teach(t, h, 700*quantity.MiB) // with its margin, that is more than the node has
	daemon := h.Daemon("DRONE_RESOURCE_RESERVE_WAIT=1s", "DRONE_ENGINE_CONTAINER_START_TIMEOUT=20", jsonLogs)
	h.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: filler}, spec: {nodeName: ` + harness.PressureNode + `, tolerations: [{operator: Exists}],
  terminationGracePeriodSeconds: 0, containers: [{name: filler, image: alpine, command: [sleep, "600"], resources: {requests: {memory: 600Mi}}}]}}`)
	build := h.Build(placement + quickWork)

	build.WaitLive("work", "waiting its turn")
	queued := podMiB(h, build)
	build.WaitLive("work", "goes on waiting at its right size") // after the start timeout, and a trial of smaller pods
	h.Until("a pod of that size", func() bool { return podMiB(h, build) == queued && daemon.Metric("drone_runner_node_wait_seconds") > 20 })
	h.Kubectl("delete", "pod", "filler")

	h.Expect(build, "success")
	expectWait(t, h, daemon, build, "wait.node", 20)
	notes := harness.Notes(build.Log("work"))
	h.Contains(notes, "went to waiting for a node.")
	if got := podMiB(h, build); got < 700 || got > 1024 || got != queued {
		t.Errorf("the pod reserved %dMiB, and had joined the queue with %d", got, queued)
	}
	for _, words := range []string{"The pod is too large", "waiting its turn"} {
		if strings.Count(notes, words) != 1 {
			t.Errorf("the log should say %q once:\n%s", words, notes)
		}
	}
}

func TestAPodIsCutDownToAQuotaButNotBelowItsMeasuredNeed(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	teach(t, h, 300*quantity.MiB)
	h.Quota("team", "requests.memory: 350Mi")
	h.Daemon()
	build := h.Build(quickWork)
	h.Expect(build, "success")
	h.Contains(harness.Notes(build.Log("work")), "can never fit ResourceQuota team", "trying a smaller one")
	if got := podMiB(h, build); got < 300 || got > 350 {
		t.Errorf("the pod reserved %dMiB, want 300 to 350", got)
	}
	h.WaitClean()

	h.Quota("smaller", "requests.memory: 250Mi")
	expectFailure(t, h, h.Build(quickWork), "error", "work", "can never fit ResourceQuota smaller", `"work" has needed 300MiB`, "a larger quota")
}
