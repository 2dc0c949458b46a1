package failure

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestAShortageIsReadFromTheKubeletsWords(t *testing.T) {
	for words, want := range map[string]Shortage{
		"": {},
		"Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ":                                                           {},
		"The node was low on resource: ephemeral-storage. Container a was using 8Ki, request is 0, has larger consumption of ephemeral-storage. ": {Resource: quantity.Storage, Using: map[string]int64{}},
		"The node was low on resource: memory. Threshold quantity: 100Mi, available: 9Ki. Container a was using 2Ki, request is 1Ki, has larger consumption of memory. " +
			"Container b-2 was using 700Mi, request is 4Mi, has larger consumption of memory. ": {Resource: quantity.Memory, Using: map[string]int64{"a": 2048, "b-2": 700 * quantity.MiB}},
	} {
		got := Pod{Pod: &corev1.Pod{Status: corev1.PodStatus{Message: words}}}.Shortage()
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s\n%s", words, diff)
		}
	}
}
