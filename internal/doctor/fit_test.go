package doctor

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// list reads pairs such as "cpu=1 memory=1Gi".
func list(text string) corev1.ResourceList {
	read := corev1.ResourceList{}
	for pair := range strings.FieldsSeq(text) {
		name, amount, _ := strings.Cut(pair, "=")
		read[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return read
}

// twoSteps requests 200m and 2Gi in all.
func twoSteps() *corev1.Pod {
	step := corev1.Container{Resources: corev1.ResourceRequirements{Requests: list("cpu=100m memory=1Gi"), Limits: list("memory=2Gi")}}
	return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{step, step}, NodeSelector: map[string]string{"pool": "ci"}}}
}

func TestTheTightestBoundOfAQuotaIsComparedWithTheCapacity(t *testing.T) {
	for _, c := range []struct {
		hard  string
		scope corev1.ResourceQuotaScope
		want  verdict
		words string
	}{
		{"cpu=2 pods=10 services=0 requests.memory=1Ei", "", ok, "10 stages"},
		{"requests.cpu=700m pods=5", "", warning, "only 3 stages at once can fit ResourceQuota team: it allows requests.cpu=700m, and a stage needs 200m"},
		{"limits.memory=7Gi", corev1.ResourceQuotaScopeTerminating, warning, "only 1 stage "},
		{"count/secrets=2", "", fault, "a stage needs 3"},
		{"pods=0", corev1.ResourceQuotaScopeBestEffort, ok, "no quota"},
	} {
		quota := corev1.ResourceQuota{Spec: corev1.ResourceQuotaSpec{Hard: list(c.hard)}}
		quota.Name = "team"
		if c.scope != "" {
			quota.Spec.Scopes = []corev1.ResourceQuotaScope{c.scope}
		}
		expect(t, printed(func(r *report) { checkRoom(r, "pod", []corev1.ResourceQuota{quota}, quotaUsage(twoSteps(), 3), 10) }), c.want, c.words)
	}
}

func TestEachNodeIsCountedUnderWhatKeepsThePodOff(t *testing.T) {
	node := func(pool, room string, taints ...corev1.Taint) corev1.Node {
		n := corev1.Node{Spec: corev1.NodeSpec{Taints: taints}, Status: corev1.NodeStatus{Allocatable: list(room)}}
		n.Labels = map[string]string{"pool": pool}
		return n
	}
	const enough = "cpu=200m memory=2Gi"
	pod, nodes := twoSteps(), []corev1.Node{
		node("web", enough), node("web", enough), node("ci", "cpu=4 memory=2047Mi"),
		node("ci", enough, corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}, corev1.Taint{Key: "spare", Effect: corev1.TaintEffectPreferNoSchedule}),
	}
	check := func(r *report) { checkFit(r, "pod", pod, nodes, cureForNoFit) }
	expect(t, printed(check), fault, "2 nodes with labels", "1 node with less memory than 2Gi", "1 node with the taint gpu")
	pod.Spec.Tolerations = []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}
	expect(t, printed(check), ok, "fits 1 of 4 nodes")
}
