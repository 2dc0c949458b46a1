//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// preempt makes a pod of higher priority that will not share a node with its victim.
func preempt(h *harness.Harness, victim *corev1.Pod) {
	h.Apply(fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: 1000}", h.Namespace))
	h.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: important}
spec:
  priorityClassName: %s
  terminationGracePeriodSeconds: 1
  nodeSelector: {kubernetes.io/hostname: %s}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {io.drone.name: %s}}}
  containers: [{name: idle, image: "drone/placeholder:1"}]
`, h.Namespace, victim.Spec.NodeName, victim.Labels["io.drone.name"]))
}

func TestAPodThatIsTakenAwayEndsItsStageWithTheCauseAndNoStepRunsAgain(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	keepGuessesSmall(h)
	h.Daemon()
	witness := h.Witness()
	faults := []struct {
		cause func(*corev1.Pod)
		words []string
		build *dronetest.Build
	}{
		{words: []string{"was deleted", "audit log"}, cause: func(pod *corev1.Pod) { h.Kubectl("delete", "pod", pod.Name, "--wait=false") }},
		{words: []string{"was deleted"}, cause: func(pod *corev1.Pod) { h.Kubectl("delete", "pod", pod.Name, "--force", "--grace-period=0") }},
		{words: []string{"was drained", "Restart the build"}, cause: h.Evict},
		{words: []string{"was preempted", "priority class"}, cause: func(pod *corev1.Pod) { preempt(h, pod) }},
	}
	for i := range faults {
		faults[i].build = h.Build("rerun: 0\nsteps:" + obedientStep(witness.Command(fmt.Sprint("work", i))) + laterStep)
	}

	for _, fault := range faults {
		fault.build.WaitLive("work", "working")
		fault.cause(h.Pod(fault.build))
	}

	for i, fault := range faults {
		expectFailure(t, h, fault.build, "error", "work", fault.words...)
		h.ExpectSteps(fault.build, "work: error", "later: skipped")
		h.HasLines(fault.build.Log("work"), "working")
		expectPods(t, h, fault.build, 1)
		witness.Expect(1, fmt.Sprint("work", i))
	}
}

func TestAPodIsProtectedFromAutoscalersButNotBeyondItsDeadline(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	h.Daemon("DRONE_ENGINE_PROTECT_PODS=false", "DRONE_RUNNER_LABELS=pods:unprotected")
	build := h.Build("steps:"+obedientStep("true"), dronetest.Timeout(30))
	build.WaitLive("work", "working")
	unprotected := h.Build("node: {pods: unprotected}" + passingStep)

	pod := h.Pod(build)
	for key, want := range map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"} {
		if got, without := pod.Annotations[key], h.Pod(unprotected).Annotations[key]; got != want || without != "" {
			t.Errorf("%s is %q, and %q with the protection off; want %q and none", key, got, without, want)
		}
	}
	if deadline := pod.Spec.ActiveDeadlineSeconds; deadline == nil || *deadline < 30*60 || *deadline > 40*60 {
		t.Errorf("the deadline is not the repository's 30 minutes and a margin:\n%v", pod.Spec.String())
	}

	h.Kubectl("patch", "pod", pod.Name, "--patch", `{"spec": {"activeDeadlineSeconds": 1}}`)

	expectFailure(t, h, build, "killed", "work", "reached its deadline", "timeout in the repository's settings")
	h.Expect(unprotected, "success")
}
