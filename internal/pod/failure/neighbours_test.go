package failure

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestOnlyAGrowthThatWasGrantedShowsThatANodeIsLargeEnough(t *testing.T) {
	memory := func(size string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(size)}
	}
	spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Resources: corev1.ResourceRequirements{Requests: memory("1Gi")}}}}
	for allocated, want := range map[string]bool{"300Mi": false, "1Gi": true} {
		other := &corev1.Pod{Spec: spec, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "a", AllocatedResources: memory(allocated)}}}}
		other.Spec.NodeName = "small"
		waiting := Pod{Pod: &corev1.Pod{Spec: spec}}
		if got := waiting.Neighbours([]*corev1.Pod{other}, []quantity.Resource{quantity.Memory}); got.HoldEnough != want {
			t.Errorf("beside a pod that was granted %s: got %+v", allocated, got)
		}
	}
}

func TestAdmissionDoesNotChangeAPodsPlacement(t *testing.T) {
	tolerating := func(keys ...string) string {
		var pod corev1.Pod
		for _, key := range keys {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
		}
		return Placement(&pod)
	}
	if planned := tolerating("spot"); planned != tolerating("spot", corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable) || planned == tolerating() {
		t.Error("want a placement to depend on the pipeline's tolerations alone")
	}
}
