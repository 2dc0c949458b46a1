//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// The signal stands for systemd's: the kubelet reports the container's end, and then goes itself.
func TestAStepThatGetsSIGTERMJustBeforeItsNodeGoesIsLostWithIt(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	node := h.FaultNode(harness.MortalNode)
	h.DaemonAs(harness.OldRole())
	build := h.Build(node + "rerun: 0\nsteps: [{name: work, image: alpine, commands: [echo working, kill -TERM 1, sleep 600]}]")
	h.WaitPod(build, "to show the step's end", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })

	h.Lab("kill-node", "3")

	expectFailure(t, h, build, "error", "work", "node node3 was lost", "as in a shutdown")
	h.Lab("start-node", "3")
}
