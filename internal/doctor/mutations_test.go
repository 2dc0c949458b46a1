package doctor

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestEachChangeByAdmissionIsOneWarningWithItsCure(t *testing.T) {
	sent := twoSteps().DeepCopy()
	sent.Spec.Containers[0].Name, sent.Spec.Containers[1].Name, sent.Spec.Containers[1].Stdin = "clone", "build", true
	sent.Spec.Containers[0].Resources.Limits = list("memory=2Gi ephemeral-storage=1Gi")
	sent.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
	compare := func(change func(*corev1.Pod)) string {
		stored := sent.DeepCopy()
		change(stored)
		return printed(func(r *report) { checkMutations(r, "pod", sent, stored) })
	}
	for words, change := range map[string]func(*corev1.Pod){
		`cpu request of "build" from 100m to 250m`: func(p *corev1.Pod) { p.Spec.Containers[1].Resources.Requests = list("cpu=250m memory=1Gi") },
		`memory limit of "build" from 2Gi to 1Gi`:  func(p *corev1.Pod) { p.Spec.Containers[1].Resources.Limits = list("memory=1Gi") },
		`adds the container "proxy"`: func(p *corev1.Pod) {
			p.Spec.Containers = append([]corev1.Container{{Name: "proxy"}}, p.Spec.Containers...)
		},
		"to mirror/git":             func(p *corev1.Pod) { p.Spec.Containers[0].Image = "mirror/git" },
		"DRONE_ENGINE_START=late":   func(p *corev1.Pod) { p.Spec.ShareProcessNamespace = new(true) },
		"DRONE_ENGINE_PROTECT_PODS": func(p *corev1.Pod) { p.Annotations["autopilot.gke.io/warden-version"] = "1" },
	} {
		output := compare(change)
		expect(t, output, warning, words)
		if strings.Count(output, "\n") != 2 {
			t.Errorf("there is more than one finding:\n%s", output)
		}
	}
	expect(t, compare(func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Requests = list("cpu=0.1 memory=1024Mi ephemeral-storage=1Gi")
	}), ok, "changes nothing")
}

func TestAssignedIDsNeedAClusterThatAssignsThem(t *testing.T) {
	pod := twoSteps()
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true)}
	check := func(r *report) { checkAssignedUser(r, "pod", pod) }
	expect(t, printed(check), fault, "DRONE_POD_ASSIGNED_IDS")
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(1000650000))}
	expect(t, printed(check), ok, "user 1000650000")
}
