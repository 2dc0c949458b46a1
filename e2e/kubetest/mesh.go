package kubetest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// InjectLinkerd has admission add Linkerd's proxy to every pod, where it accepts the kubelet's connections to any port.
func (c *Cluster) InjectLinkerd() { c.change(func() { c.injectsProxy = true }) }

// Listen lets the services of that name pass their readiness checks.
func (c *Cluster) Listen(step string) { c.change(func() { c.listening = append(c.listening, step) }) }

func (c *Cluster) inject(o object) {
	if pod, isPod := o.(*corev1.Pod); isPod && c.injectsProxy {
		proxy := corev1.Container{Name: "linkerd-proxy", Image: "linkerd/proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, proxy)
	}
}

func (c *Cluster) hasStarted(container corev1.Container, p *process) bool {
	probe := container.StartupProbe
	return probe == nil || probe.TCPSocket != nil && c.injectsProxy || slices.Contains(c.listening, p.step)
}
