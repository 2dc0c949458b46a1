package compiler_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

func measured(t *testing.T, body string) compiler.Input {
	t.Helper()
	in := input(t, body)
	in.Config.Engine.Measure = true
	return in
}

func isProbed(c corev1.Container) bool {
	if c.ReadinessProbe == nil || c.ReadinessProbe.Exec == nil {
		return false
	}
	token, _ := script.ReadProbe(c.ReadinessProbe.Exec.Command)
	return token != "" && slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == script.Dir })
}

func namesOf(containers []corev1.Container, has func(corev1.Container) bool) (names []string) {
	for _, c := range containers {
		if has(c) {
			names = append(names, c.Name)
		}
	}
	return names
}

func relayMount(readOnly bool) func(corev1.Container) bool {
	return func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == script.RelayDir && m.ReadOnly == readOnly })
	}
}

const everyKind = `
services:
- {name: db, image: postgres, ready: {port: 5432}}
- {name: docker, image: "docker:dind", privileged: true}
steps:
- {name: test, image: alpine, commands: [work]}
- {name: notify, image: plugins/slack}
- {name: tiny, image: plugins/slack, resources: {limits: {memory: 8MiB}}}
- {name: image, image: plugins/kaniko}
`

func TestAProbeMeasuresWhatNoLauncherStartsUnlessItCouldDoHarm(t *testing.T) {
	in := measured(t, everyKind)
	in.Repo.Trusted = true
	p := compile(t, in)
	containers := p.Pod.Spec.Containers

	equal(t, "probed", namesOf(containers, isProbed), []string{"db", "docker", "notify"})
	equal(t, "writers of the relay", namesOf(containers, relayMount(false)), []string{"db"})
	equal(t, "readers of the relay", namesOf(containers, relayMount(true)), []string{"docker", "test", "notify"})
	if p.Steps[0].Token == "" || containers[1].StartupProbe == nil {
		t.Errorf("the clone step has the token %q, and the database the check %v", p.Steps[0].Token, containers[1].StartupProbe)
	}

	in.Config.Engine.Measure = false
	p = compile(t, in)
	if probed := namesOf(p.Pod.Spec.Containers, isProbed); len(probed) > 0 || len(p.Pod.Spec.Containers[0].Command) > 0 {
		t.Errorf("with measuring off, %v are probed, and the clone step runs %v", probed, p.Pod.Spec.Containers[0].Command)
	}
}

func TestAPluginWithMoreRightsThanItsPipelineReadsNothingThatAServiceWrites(t *testing.T) {
	in := measured(t, "services: [{name: db, image: postgres}]\nsteps: [{name: image, image: plugins/docker}, {name: notify, image: plugins/slack}]")
	in.Repo.Trusted, in.Config.Runner.PrivilegedBuiltins = false, new(true)
	containers := compile(t, in).Pod.Spec.Containers

	equal(t, "probed", namesOf(containers, isProbed), []string{"db", "image", "notify"})
	equal(t, "readers of the relay", namesOf(containers, relayMount(true)), []string{"notify"})
}

func TestAPodOfPluginsAloneHasTheProbesScript(t *testing.T) {
	p := compile(t, measured(t, "clone: {disable: true}\nsteps: [{name: notify, image: plugins/slack}]"))
	if len(p.Secrets[len(p.Secrets)-1].Object.Data[script.Launcher().Key]) == 0 || !isProbed(p.Pod.Spec.Containers[0]) {
		t.Errorf("the pod has the Secrets %v and the container %v", p.SecretNames(), p.Pod.Spec.Containers[0])
	}
}

func TestAnotherCloneImageKeepsItsEntrypoint(t *testing.T) {
	in := measured(t, "steps: [{name: test, image: alpine, commands: [work]}]")
	in.Config.Images.Clone = "registry.example.com/drone/git"
	if clone := compile(t, in).Pod.Spec.Containers[0]; len(clone.Command) > 0 || !isProbed(clone) {
		t.Errorf("the clone step has the command %v and the probe %v", clone.Command, clone.ReadinessProbe)
	}
}

func TestTheFirstContainersProberOutlastsThePod(t *testing.T) {
	for _, image := range []string{"drone/git", "example/clone"} {
		in := measured(t, "steps: [{name: notify, image: plugins/slack}]")
		in.Config.Images.Clone = image
		pod := compile(t, in).Pod.Spec
		first := pod.Containers[0]
		probe := first.ReadinessProbe
		if probe == nil {
			probe = first.LivenessProbe
			equal(t, "the delay of a probe that could kill", int64(probe.InitialDelaySeconds), *pod.ActiveDeadlineSeconds)
		}
		equal(t, "the period with "+image, int64(probe.PeriodSeconds), *pod.ActiveDeadlineSeconds)
	}
}

func TestTheProbeGivesWayToAPolicysPatch(t *testing.T) {
	serviceUnder := func(patch string) corev1.Container {
		in := measured(t, "clone: {disable: true}\nservices: [{name: db, image: postgres}]\nsteps: [{name: test, image: alpine, commands: [work]}]")
		setPolicy(t, in, "patch: {spec: {containers: [{name: db, "+patch+"}]}}")
		return compile(t, in).Pod.Spec.Containers[0]
	}
	if plain := serviceUnder("tty: true"); !isProbed(plain) {
		t.Errorf("a plain service has the probe %v", plain.ReadinessProbe)
	}
	equal(t, "the patch's own probe", serviceUnder("readinessProbe: {tcpSocket: {port: 5432}}").ReadinessProbe,
		&corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(5432)}}})
	if relayMount(false)(serviceUnder("securityContext: {privileged: true}")) {
		t.Error("a service that the patch makes privileged writes to the relay")
	}
}
