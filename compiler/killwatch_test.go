package compiler_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

func TestTheKillWatchGivesWayToAPolicysPatch(t *testing.T) {
	probeUnder := func(patch string) *corev1.Probe {
		in := input(t, "clone: {disable: true}\nservices: [{name: db, image: postgres}]\nsteps: [{name: test, image: alpine, commands: [work]}]")
		in.Config.Engine.Measure = true
		setPolicy(t, in, "patch: {spec: {containers: [{name: db, "+patch+"}]}}")
		return compile(t, in).Pod.Spec.Containers[0].ReadinessProbe
	}
	if probe := probeUnder("tty: true"); probe == nil || probe.Exec == nil || !script.IsKillWatch(probe.Exec.Command) {
		t.Errorf("a plain service has the probe %v", probe)
	}
	equal(t, "the patch's own probe", probeUnder("readinessProbe: {tcpSocket: {port: 5432}}"),
		&corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(5432)}}})
	equal(t, "the probe of a service that the patch makes privileged", probeUnder("securityContext: {privileged: true}"), nil)
}
