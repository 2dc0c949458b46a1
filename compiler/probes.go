package compiler

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// setReadiness has the kubelet probe a service. The probe never gives up, because the kubelet would then
// kill the service. The runner enforces the timeout instead, counted from the step's turn.
func setReadiness(d *draft, s *step, workingDir string) {
	ready := s.source.Ready
	if ready == nil || !s.Detached {
		return
	}
	probe := &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: int32(seconds(d.podDeadline()))} //nolint:gosec // At most a year.
	if ready.Port == 0 {
		// A slow check gets its time, and one that hangs because it came too early still leaves time for another.
		probe.TimeoutSeconds = max(probe.TimeoutSeconds, int32(seconds(min(ready.Timeout/2, d.podDeadline())))) //nolint:gosec // At most a year.
	}
	switch {
	case ready.HTTP != nil:
		probe.HTTPGet = &corev1.HTTPGetAction{Port: intstr.FromInt32(ready.HTTP.Port), Path: ready.HTTP.Path}
	case ready.Command == "":
		probe.TCPSocket = &corev1.TCPSocketAction{Port: intstr.FromInt32(ready.Port)}
	case d.onWindows():
		probe.Exec = &corev1.ExecAction{Command: []string{"powershell", "-noprofile", "-noninteractive", "-command", escape(ready.Command)}}
	default:
		command := onlyIf(workingDir != "", script.Enter(workingDir)) + ready.Command
		probe.Exec = &corev1.ExecAction{Command: []string{"/bin/sh", "-c", escape(command)}}
	}
	s.container.StartupProbe, s.ReadyWithin = probe, ready.Timeout
}
