package doctor

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestANodeCannotConfineWithAnOldKernelOrRuntime(t *testing.T) {
	able := &corev1.NodeRuntimeHandlerFeatures{UserNamespaces: new(true)}
	const oldRuntime = "a runtime that reports no user namespaces (containerd://1.7.2)"
	for _, c := range []struct {
		kernel  string
		handler corev1.NodeRuntimeHandler
		class   *string
		want    string
	}{
		{"6.12.40-64.114.amzn2023.x86_64", corev1.NodeRuntimeHandler{Features: able}, nil, ""},
		{"5.14.0-570.el9_6.x86_64", corev1.NodeRuntimeHandler{Features: able}, nil, ""},
		{"5.15.0-1092-azure", corev1.NodeRuntimeHandler{Features: able}, nil, "Linux 5.15"},
		{"6.6.97+", corev1.NodeRuntimeHandler{}, nil, oldRuntime},
		{"6.6.97+", corev1.NodeRuntimeHandler{Name: "crun", Features: able}, nil, oldRuntime},
		{"6.6.97+", corev1.NodeRuntimeHandler{Name: "crun", Features: able}, new("builds"), ""},
	} {
		node := &corev1.Node{Status: corev1.NodeStatus{
			NodeInfo:        corev1.NodeSystemInfo{KernelVersion: c.kernel, ContainerRuntimeVersion: "containerd://1.7.2"},
			RuntimeHandlers: []corev1.NodeRuntimeHandler{c.handler},
		}}
		if got := whyNoUserNamespaces(&corev1.Pod{Spec: corev1.PodSpec{RuntimeClassName: c.class}}, node); got != c.want {
			t.Errorf("%s with %v: got %q, want %q", c.kernel, c.handler, got, c.want)
		}
	}
}
