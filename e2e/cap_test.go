//go:build e2e

package e2e

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

const cappingPolicies = `
name: default
max_stages_per_repo: 1
metadata: {labels: {from: default}}
---
name: team
extends: default
match: {repo: lab/*}
metadata: {labels: {team: lab}}
`

func TestAnInheritedCapHoldsARepositorysStagesInOrderThroughAnUpgrade(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Setenv("DRONE_POLICY_FILE", h.WriteFile("policy.yml", cappingPolicies))
	h.Setenv("DRONE_RUNNER_DRAIN_TIMEOUT", "1s")
	stopping, witness := h.Daemon("DRONE_RUNNER_CAPACITY=2"), h.Witness()
	release := witness.Hold("holder")
	holder := h.Build(stepAsking(1, witness.Command("holder")))
	witness.Wait("holder")
	first := queueUp(h, 1, witness.Command("first"))
	expectCancellable(t, h, h.Build(passingStep), "test", `the policy "default" limits the stages of lab/app`)
	second := queueUp(h, 1, witness.Command("second"))

	successor := h.Daemon(shortLease, "DRONE_METRICS_OWNERS=5")
	stopping.Stop()
	h.Until("both stages to wait in the successor", func() bool {
		return successor.Metric("drone_runner_stages_taken_over_total") == 3 && successor.Metric("drone_runner_stages_capped") == 2
	})
	third := queueUp(h, 1, witness.Command("third"))
	if pods := h.Pods(); len(pods) != 1 || pods[0].Labels["from"]+" "+pods[0].Labels["team"] != "default lab" {
		t.Errorf("want one pod, with the labels of both policies: %v", pods)
	}
	release()

	for _, build := range []*dronetest.Build{holder, first, second, third} {
		h.Expect(build, "success")
	}
	expectOrder(t, witness, "holder", "first", "second", "third")
	h.Until("the owner's stages to be counted", func() bool {
		return successor.Metric("drone_runner_owner_stages_total", `owner="lab"`, `result="success"`) == 4
	})
}
