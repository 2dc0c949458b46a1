//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

const twoReplicas = `
replicaCount: 2
rbac: {nodes: true, resize: true, metrics: true}
env: {DRONE_RUNNER_DRAIN_TIMEOUT: 1s, DRONE_RUNNER_CAPACITY: 10, DRONE_RESOURCE_REQUEST_CPU: 10m, DRONE_RESOURCE_MAX_REQUEST_MEMORY: 100MiB, DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE: 10MiB}
policies: [{name: default, metadata: {labels: {release: %s}}}]
`

// countingStage prints numbered lines for as long as the witness holds its first step.
const countingStage = `
steps:
- name: count
  image: alpine
  environment: {TOKEN: {from_secret: token}}
  commands:
  - (%s; touch released) & n=0; until [ -e released ]; do n=$((n+1)); echo "line $n $TOKEN"; sleep 0.5; done; echo "in all $n"
- name: last
  image: alpine
  commands: [%s, exit %d]
`

func TestTheChartRunsBuildsAndAnUpgradeUnderLoadHarmsNone(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	release, witness := h.Release(), h.Witness()
	release.Upgrade(fmt.Sprintf(twoReplicas, "first"))
	var old []string
	h.Until("two replicas to be ready", func() (settled bool) {
		old, settled = release.Replicas()
		return settled && len(old) == 2
	})
	h.Contains(release.Kubectl("exec", "deploy/drone-runner-kube", "--", "drone-runner-kube", "doctor"), "0 errors, 0 warnings, 0 skipped")

	var builds []*dronetest.Build
	push := func() {
		i := len(builds)
		stage := fmt.Sprintf(countingStage, witness.Command(fmt.Sprint("count-", i)), witness.Command(fmt.Sprint("last-", i)), i%2*3)
		builds = append(builds, h.Build(stage, dronetest.Secret("token", "outlives-its-runner")))
	}
	var holds []func()
	for i := range 4 {
		holds = append(holds, witness.Hold(fmt.Sprint("count-", i)))
		push()
	}
	for _, build := range builds {
		build.WaitLive("count", "line 1 ")
	}

	// Four builds outlast the old replicas, and short ones come and go meanwhile.
	release.Upgrade(fmt.Sprintf(twoReplicas, "second"))
	push()
	h.Until("the old replicas to be replaced", func() bool {
		if builds[len(builds)-1].Show().Finished != 0 {
			push()
		}
		now, settled := release.Replicas()
		return settled && len(now) == 2 && !slices.Contains(now, old[0]) && !slices.Contains(now, old[1])
	})
	for _, let := range holds {
		let()
	}
	push()

	for i, build := range builds {
		result := []string{"success", "failure"}[i%2]
		h.Expect(build, result)
		h.ExpectSteps(build, "count: success", "last: "+result)
		witness.Expect(1, fmt.Sprint("count-", i), fmt.Sprint("last-", i))
		expectEveryNumberOnce(t, harness.Printed(build.Log("count")))
	}
	if before, after := h.Pod(builds[0]).Labels["release"], h.Pod(builds[len(builds)-1]).Labels["release"]; before != "first" || after != "second" {
		t.Errorf("the policy labelled the first pod %q and the last %q", before, after)
	}
	for by, row := range map[string]string{"owner": "\n" + dronetest.Owner + " ", "step": dronetest.Slug} {
		h.Contains(release.Kubectl("exec", "deploy/drone-runner-kube", "--", "drone-runner-kube", "report", "--by", by), row)
	}
}

func expectEveryNumberOnce(t *testing.T, log string) {
	t.Helper()
	count, want := strings.Count(log, "\n")-1, ""
	for n := range count {
		want += fmt.Sprintf("line %d ******\n", n+1)
	}
	want += fmt.Sprintf("in all %d\n", count)
	if log != want {
		t.Errorf("the log is not whole and masked:\n%s", log)
	}
}
