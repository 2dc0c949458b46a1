package engine

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// linkerdProxy accepts connections on every port of its pod, so the kubelet's check of a port always passes.
const linkerdProxy = "linkerd-proxy"

// fitProbesToMesh has ports checked from inside if admission would add that proxy. A probe
// cannot be changed later, so it asks in a dry run. Other pods keep a check that needs no shell.
func (a podAPI) fitProbesToMesh(ctx context.Context, pod *corev1.Pod) error {
	if !slices.ContainsFunc(pod.Spec.Containers, mayCheckPortInside) {
		return nil
	}
	admitted, err := a.pods().Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsAlreadyExists(err) {
		return nil // an earlier try has made it
	} else if err != nil {
		return err
	}
	isProxy := func(c corev1.Container) bool { return c.Name == linkerdProxy }
	if !slices.ContainsFunc(slices.Concat(admitted.Spec.InitContainers, admitted.Spec.Containers), isProxy) {
		return nil
	}
	for _, container := range pod.Spec.Containers {
		probe := container.StartupProbe
		if mayCheckPortInside(container) {
			probe.ProbeHandler = corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: script.PortCheck(probe.TCPSocket.Port.IntValue())}}
		}
	}
	return nil
}

// mayCheckPortInside is false of a privileged plugin, where a shell would run in an environment of the pipeline's.
func mayCheckPortInside(c corev1.Container) bool {
	return c.StartupProbe != nil && c.StartupProbe.TCPSocket != nil && (!plan.IsPrivileged(c) || len(c.Command) > 0)
}
