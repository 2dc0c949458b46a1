//go:build e2e

package e2e

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func TestAStepThatFailsFastStopsTheOthers(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	build := h.Build(`
steps:
- {name: slow, image: alpine, commands: [touch begun, sleep 600]}
- {name: lint, image: alpine, commands: ["until [ -e begun ]; do sleep 0.1; done", exit 1], failure: fast}
- {name: notify, image: alpine, commands: [ls], depends_on: [slow, lint], when: {status: [failure]}}
`)

	h.Expect(build, "failure")
	h.ExpectSteps(build, "slow: killed", "lint: failure", "notify: skipped")
	h.Contains(harness.Notes(build.Log("slow")), `"lint" failed`, "fail fast")
}

func TestMaxProcsBoundsTheStepsOfAllStagesAndLeavesServicesOut(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	keepGuessesSmall(h)
	h.Daemon("DRONE_RUNNER_MAX_PROCS=1")
	witness := h.Witness()
	release := witness.Hold("left")
	build := h.Build(`
services:
- {name: web, image: lab/service}
steps:
- {name: left, image: alpine, commands: ["` + witness.Command("left") + `"]}
- {name: right, image: alpine, commands: ["` + witness.Command("right") + `"]}
- {name: join, image: alpine, commands: ["wget -qO- http://web:8080"], depends_on: [left, right]}
`)
	witness.Wait("left")
	other := h.Build("steps: [{name: other, image: alpine, commands: ['" + witness.Command("other") + "']}]")
	expectCancellable(t, h, h.Build(passingStep), "test", "DRONE_RUNNER_MAX_PROCS")
	deleted := h.Build("rerun: 0" + passingStep)
	deleted.WaitLive("test", "DRONE_RUNNER_MAX_PROCS")
	h.Kubectl("delete", "pod", h.Pod(deleted).Name, "--wait=false")
	expectFailure(t, h, deleted, "error", "test", "was deleted")
	other.WaitLive("other", "DRONE_RUNNER_MAX_PROCS")
	witness.Expect(0, "right", "other")

	release()

	h.Expect(other, "success")
	h.Expect(build, "success")
	h.ExpectSteps(build, "web: success", "left: success", "right: success", "join: success")
}

func TestAStageInWhichNoStepRunsPassesWithoutAPod(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	unmatched := h.Build("steps: [{name: release, image: alpine, commands: [exit 1], when: {branch: [release]}}]")
	onFailure := h.Build("steps: [{name: notify, image: alpine, commands: [exit 1], when: {status: [failure]}}]")

	h.Expect(unmatched, "success")
	h.Expect(onFailure, "success")
	h.ExpectSteps(onFailure, "notify: skipped")
	if pods := h.Pods(); len(pods) > 0 {
		t.Errorf("there was a pod, %s", pods[0].Name)
	}
}
