//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// Kubernetes takes most of a minute to notice a death, so all cases share one.
func TestANodesDeathEndsTheStagesThatHadBegunAndGivesTheOthersANewPod(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	keepGuessesSmall(h)
	node := h.FaultNode(harness.MortalNode)
	once := node + "rerun: 0\n"
	// A node that is back takes pods up to five seconds before its taint goes.
	h.Setenv("DRONE_ENGINE_NODE_GRACE", "10s")
	h.Setenv("DRONE_UNTRUSTED_NODES", "tolerations:*=*,tolerations:*/*=*")
	h.Daemon()
	h.DaemonAs(harness.OldRole(), "DRONE_RUNNER_LABELS=role:old")
	const secondStep = "steps:\n- {name: first, image: alpine, commands: [echo done]}"
	work := obedientStep("true") + laterStep
	first, second := h.Build(once+"steps:"+work), h.Build(once+secondStep+work)
	oldRole := h.Build(once + "node: {role: old}\n" + secondStep + work)
	tolerant := h.Build(strings.Replace(once, "tolerations: [", "tolerations: [{operator: Exists, effect: NoExecute}, ", 1) + "steps:" + work)
	begun := []*dronetest.Build{first, second, oldRole, tolerant}
	for _, build := range begun {
		build.WaitLive("work", "working")
	}
	again := h.Build(node + "steps:" + lostStep(1))
	awaitAttempt(h, again, 1)
	h.WaitPod(second, "to show a step's end", hasEnded("first"))
	h.WaitPod(oldRole, "to show a step's end", hasEnded("first"))

	h.Lab("kill-node", "3")
	notBegun := h.Build(node + passingStep)

	for _, build := range []*dronetest.Build{first, second, oldRole} {
		expectFailure(t, h, build, "error", "work", "node node3 was lost", "Restart the build")
	}
	h.ExpectSteps(oldRole, "first: success", "work: error", "later: skipped")
	notBegun.WaitLive("test", "trying a new pod")
	tolerant.WaitStep("work", "running")
	again.WaitUntil("its second attempt", func(build *drone.Build) bool { return len(build.Stages[0].Steps) == 2 })

	h.Lab("start-node", "3")

	expectFailure(t, h, tolerant, "error", "work", "node node3 was lost", "it restarted")
	h.Expect(again, "success")
	h.ExpectSteps(again, "work (attempt 1): error", "work: success")
	h.Contains(harness.Notes(again.Log("work")), "This is attempt 2 of 4", "node node3 was lost")
	h.Expect(notBegun, "success")
	h.Contains(harness.Notes(notBegun.Log("test")), "waiting for node node3 to take the pod", "node node3 was lost")
	for _, build := range begun {
		h.HasLines(build.Log("work"), "working")
		expectPods(t, h, build, 1)
	}
}
