//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// keepGuessesSmall is for a test that runs more steps at once than its share of a node could guess for.
func keepGuessesSmall(h *harness.Harness) { h.Setenv("DRONE_RESOURCE_MAX_REQUEST_MEMORY", "100MiB") }

func TestThePodHasTheRequestsOfItsStepsAndTheLogShowsThem(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_RESOURCE_MIN_REQUEST_MEMORY=200MiB", "DRONE_RESOURCE_MIN_REQUEST_EPHEMERAL_STORAGE=10MiB")
	build := h.Build(`
steps:
- name: asks
  image: alpine
  commands: ["true"]
  resources:
    requests: {cpu: 60, memory: 250MiB, ephemeral-storage: 64MiB}
    limits: {memory: 300MiB}
- name: silent
  image: alpine
  commands: ["true"]
`)
	h.Expect(build, "success")

	got := map[string]string{}
	for _, container := range h.Pod(build).Spec.Containers {
		requests, limits := container.Resources.Requests, container.Resources.Limits
		got[container.Name] = fmt.Sprint(requests.Cpu(), " ", requests.Memory(), " ", requests.StorageEphemeral(), ", limit ", limits.Memory())
	}
	want := map[string]string{"asks": "60m 250Mi 64Mi, limit 300Mi", "silent": "40m 200Mi 10Mi, limit 0"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the containers' requests (-want +got):\n%s", diff)
	}
	opening, _, _ := strings.Cut(build.Log("asks"), "+ true")
	figuresIn(t, opening, `(?s)Reserved for this stage.*silent +100m +200MiB +10MiB +built-in guess \(cpu\).*\(pod\) +100m +450MiB +74MiB`)
	h.Lacks(build.Log("silent"), "Reserved")
}

// No node takes the pod, as starting 500 containers would hold up every other test.
func TestTheAPIServerTakesThePodOf500StepsWithItsRecordAndStatuses(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_ENGINE_LEASE=6s")
	body := "node_selector: {no: such-node}\nsteps:\n"
	for i := range 500 {
		body += fmt.Sprintf("- {name: step %d, image: alpine, environment: {SHARD: '%[1]d'}, commands: [make deps, make test-%[1]d]}\n", i)
	}
	build := h.Build(body)
	build.WaitLive("step 0", "waiting for a node")

	pod := h.Pod(build)
	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		Reason: "Completed", StartedAt: metav1.Now(), FinishedAt: metav1.Now(), ContainerID: "containerd://" + strings.Repeat("0", 64),
	}}
	pod.ResourceVersion = ""
	for _, container := range pod.Spec.Containers {
		status := corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, ImageID: container.Image + "@sha256:" + strings.Repeat("0", 64),
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}, LastTerminationState: ended,
			Resources: &container.Resources, AllocatedResources: container.Resources.Requests,
		}
		for _, mount := range container.VolumeMounts {
			status.VolumeMounts = append(status.VolumeMounts, corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath})
		}
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, status)
	}
	grown, err := h.Core.Pods(h.Namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	if err != nil || len(grown.Status.ContainerStatuses) != 500 {
		t.Fatalf("the pod cannot have its 500 statuses: %v", err)
	}

	h.WaitPod(build, "to have its lease renewed", func(pod *corev1.Pod) bool {
		return len(pod.Status.ContainerStatuses) == 500 && pod.Annotations[plan.AnnotationLease] != grown.Annotations[plan.AnnotationLease]
	})
	expectCancellable(t, h, build, "step 0", "waiting for a node")
}
