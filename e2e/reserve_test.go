//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// fiveInARow gives five steps that each ask for so many millicores.
func fiveInARow(reserve string, millicores int64) string {
	body := "steps:\n"
	if reserve != "" {
		body = "resources: {reserve: " + reserve + "}\n" + body
	}
	for i := range 5 {
		body += fmt.Sprintf("- {name: step-%d, image: alpine, commands: ['true'], resources: {requests: {cpu: %d, memory: 20MiB}}}\n", i+1, millicores)
	}
	return body
}

func reservedMillicores(pod *corev1.Pod) (sum int64) {
	for _, container := range pod.Spec.Containers {
		sum += container.Resources.Requests.Cpu().MilliValue()
	}
	return sum
}

// expectOnlyThePeakFits runs five steps in a row under each way of reserving, where there is room for one step's request.
func expectOnlyThePeakFits(t *testing.T, h *harness.Harness, placement string, millicores int64, obstacle string) {
	t.Helper()
	impatient := h.Daemon("DRONE_ENGINE_CONTAINER_START_TIMEOUT=5")
	sum := h.Build(placement + fiveInARow("sum", millicores))
	h.Expect(sum, "error")
	h.Contains(sum.Stage().Error, obstacle, "reserve: peak", fmt.Sprintf("%dm", millicores))
	impatient.Stop()

	h.Daemon("DRONE_RESOURCE_RESERVE_WAIT=1s")
	run := func(reserve string) (notes string) {
		build := h.Build(placement + fiveInARow(reserve, millicores))
		h.Expect(build, "success")
		if got := reservedMillicores(h.Pod(build)); got != millicores {
			t.Errorf("the pod of build %d reserved %dm, want %dm", build.Number, got, millicores)
		}
		h.WaitClean()
		return harness.Notes(build.Log("step-1"))
	}
	h.Lacks(run("peak"), "reserves the peak")
	h.Contains(run(""), "reserves the peak", "reserve: peak")
}

func TestStepsInARowThatTogetherExceedTheNodeRunOnThePeak(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	placement := h.FaultNode(harness.PressureNode)
	node, err := h.Core.Nodes().Get(t.Context(), harness.PressureNode, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}

	expectOnlyThePeakFits(t, h, placement, node.Status.Allocatable.Cpu().MilliValue()*60/100, "Insufficient cpu")
}

func TestStepsInARowThatTogetherExceedTheQuotaRunOnThePeak(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Quota("team", "requests.cpu: 200m")

	expectOnlyThePeakFits(t, h, "", 120, "ResourceQuota team")
}
