//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// advertise gives a node that takes ordinary pods a made-up resource, until the test ends.
func advertise(t *testing.T, h *harness.Harness, name string, count int) (node string) {
	t.Helper()
	nodes, err := h.Core.Nodes().List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, candidate := range nodes.Items {
		if len(candidate.Spec.Taints) == 0 {
			node = candidate.Name
		}
	}
	set := func(value string) {
		patch := fmt.Sprintf(`{"status": {"capacity": {%q: %s}, "allocatable": {%[1]q: %[2]s}}}`, name, value)
		if _, err := h.Core.Nodes().Patch(context.Background(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status"); err != nil {
			t.Fatal(err)
		}
	}
	set(fmt.Sprint(count))
	t.Cleanup(func() { set("null") })
	return node
}

func TestOnlyTheStepThatAsksForAnAllowedExtendedResourceGetsIt(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	widget := "example.com/" + h.Namespace
	node := advertise(t, h, widget, 2)
	h.Daemon("DRONE_RESOURCE_EXTENDED=" + widget)
	asking := func(name string, count any) string {
		return fmt.Sprintf(`
steps:
- {name: plain, image: alpine, commands: ["true"]}
- {name: train, image: alpine, commands: ["true"], resources: {limits: {%s: %v}}}
`, name, count)
	}

	build := h.Build(asking(widget, 2))
	h.Expect(build, "success")
	pod, got := h.Pod(build), map[string][2]int64{}
	for _, container := range pod.Spec.Containers {
		request, limit := container.Resources.Requests[corev1.ResourceName(widget)], container.Resources.Limits[corev1.ResourceName(widget)]
		got[container.Name] = [2]int64{request.Value(), limit.Value()}
	}
	if diff := cmp.Diff(map[string][2]int64{"plain": {0, 0}, "train": {2, 2}}, got); diff != "" || pod.Spec.NodeName != node {
		t.Errorf("the pod ran on %s, want %s; requests and limits (-want +got):\n%s", pod.Spec.NodeName, node, diff)
	}
	h.Contains(harness.Notes(build.Log("plain")), widget+"=2")

	for body, word := range map[string]string{asking("nvidia.com/gpu", 1): "DRONE_RESOURCE_EXTENDED", asking(widget, 0.5): "whole"} {
		refused := h.Build(body)
		h.Expect(refused, "error")
		h.Contains(refused.Stage().Error, `"train"`, word)
	}

	tooMany := h.Build(asking(widget, 3))
	tooMany.WaitLive("plain", "Insufficient "+widget)
	tooMany.Cancel()
}
