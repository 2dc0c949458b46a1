package failure

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

func TestAVolumeOrAnImageIsBlamedOnlyOnEvidence(t *testing.T) {
	const unknown = timeline.Kind(0)
	for name, c := range map[string]struct {
		scheduler, event                     string
		unplaced, claim, noEvents, unmounted bool
		want                                 timeline.Kind
	}{
		"full nodes":                 {unplaced: true, claim: true, scheduler: "0/3 nodes are available: 3 Insufficient memory.", want: unknown},
		"a missing claim":            {unplaced: true, claim: true, scheduler: `0/3 nodes are available: persistentvolumeclaim "data" not found.`, want: timeline.Volume},
		"a volume that is made":      {unplaced: true, claim: true, want: timeline.Volume},
		"a slow scheduler":           {unplaced: true, want: unknown},
		"a pull":                     {claim: true, event: `Pulling image "golang"`, want: timeline.Image},
		"a volume on another node":   {claim: true, event: `Multi-Attach error for volume "pvc-1"`, want: timeline.Volume},
		"a volume that attaches":     {claim: true, unmounted: true, want: timeline.Volume},
		"a slow kubelet":             {unmounted: true, want: unknown},
		"a network that fails":       {claim: true, event: "Failed to create pod sandbox", want: unknown},
		"no events":                  {noEvents: true, want: timeline.Image},
		"no events, and a claim too": {noEvents: true, claim: true, want: unknown},
	} {
		pod := Pod{Pod: &corev1.Pod{}, NoEvents: c.noEvents}
		if c.unplaced {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: c.scheduler}}
		} else {
			pod.Spec.NodeName, pod.Status.ContainerStatuses = "node1", make([]corev1.ContainerStatus, 1)
		}
		if c.claim {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
		}
		if got := pod.HeldBy(c.event, c.unmounted); got != c.want {
			t.Errorf("%s: it is held by %s, want %s", name, got, c.want)
		}
	}
}
