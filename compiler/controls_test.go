package compiler_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

func TestEachControlReachesThePodFromTheRunnerThePipelineAndThePolicy(t *testing.T) {
	controls := map[string]string{
		"affinity":                        "{podAntiAffinity: {}}",
		"topology_spread":                 "[{maxSkew: 2}]",
		"priority_class":                  "low",
		"runtime_class":                   "gvisor",
		"pod_security_context":            "{fsGroup: 5}",
		"security_context":                "{readOnlyRootFilesystem: true}",
		"automount_service_account_token": "false",
		"workspace_volume":                "{size: 1GiB}",
	}
	var keys strings.Builder
	runner, policed := input(t, oneStep), input(t, oneStep)
	for key, text := range controls {
		fmt.Fprintf(&keys, "%s: %s\n", key, text)
		setControl(t, runner, key, text)
	}
	setPolicy(t, policed, keys.String())
	own := input(t, keys.String()+oneStep)
	own.Config.Pod.AllowedControls = config.List{"*"}

	for source, in := range map[string]compiler.Input{"the runner": runner, "the pipeline": own, "the policy": policed} {
		spec := compile(t, in).Pod.Spec
		equal(t, source,
			[]any{
				spec.Affinity, spec.TopologySpreadConstraints, spec.PriorityClassName, spec.RuntimeClassName, spec.SecurityContext,
				spec.Containers[1].SecurityContext, spec.AutomountServiceAccountToken, spec.Volumes[0].Ephemeral != nil,
			},
			[]any{
				&corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{}}, []corev1.TopologySpreadConstraint{{MaxSkew: 2}}, "low", new("gvisor"),
				&corev1.PodSecurityContext{FSGroup: new(int64(5))}, &corev1.SecurityContext{ReadOnlyRootFilesystem: new(true)}, new(false), true,
			})
	}
}

func TestABuildDoesNotRunWithoutTheConfinementThatItAsksFor(t *testing.T) {
	for key, text := range map[string]string{
		"runtime_class": "gvisor", "pod_security_context": "{runAsUser: 5}", "security_context": "{runAsNonRoot: true}", "automount_service_account_token": "false",
	} {
		body := key + ": " + text + "\n" + oneStep
		byDefault, byPolicy := input(t, body), input(t, body)
		refused(t, byDefault, ".drone.yml:3: "+key, "DRONE_POD_ALLOWED_CONTROLS")
		setControl(t, byDefault, key, text)
		setPolicy(t, byPolicy, key+": "+strings.NewReplacer("gvisor", "kata", "5", "6").Replace(text))
		for _, in := range []compiler.Input{byDefault, byPolicy} {
			mentions(t, compile(t, in).Warnings, key+" is ignored")
		}
	}
	mentions(t, compile(t, input(t, "automount_service_account_token: true\n"+oneStep)).Warnings, "is ignored")
}

func TestATrustedStepsUserGivesWayOnlyToAPolicy(t *testing.T) {
	in := input(t, "steps: [{name: a, image: x, user: 7}]")
	in.Repo.Trusted = true
	setControl(t, in, "security_context", "{runAsUser: 5}")
	equal(t, "over the runner's", *compile(t, in).Pod.Spec.Containers[1].SecurityContext.RunAsUser, 7)
	setPolicy(t, in, "pod_security_context: {runAsUser: 9}")
	equal(t, "under a policy's", *compile(t, in).Pod.Spec.Containers[1].SecurityContext.RunAsUser, 9)
}

func TestAReadinessCheckIsAProbeThatOutlastsThePod(t *testing.T) {
	for check, want := range map[string]corev1.ProbeHandler{
		"port: 5432":                     {TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(5432)}},
		"http: {port: 80, path: health}": {HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(80), Path: "/health"}},
		"command: pg_isready":            {Exec: &corev1.ExecAction{Command: []string{"/bin/sh", "-c", "pg_isready"}}},
	} {
		p := compile(t, input(t, "services: [{name: db, image: x, ready: {timeout: 45, "+check+"}}]\n"+oneStep))
		s, c := find(t, p, "db")
		equal(t, check, c.StartupProbe.ProbeHandler, want)
		equal(t, "timeout", s.ReadyWithin, 45*time.Second)
		equal(t, "seconds of probing", int64(c.StartupProbe.FailureThreshold*c.StartupProbe.PeriodSeconds), *p.Pod.Spec.ActiveDeadlineSeconds)
	}
}

func TestARestrictedWindowsPodSetsNoLinuxField(t *testing.T) {
	in := input(t, "platform: {os: windows}\n"+oneStep)
	in.Config.Pod.Security = config.Restricted
	spec := compile(t, in).Pod.Spec
	equal(t, "system", spec.OS, &corev1.PodOS{Name: corev1.Windows})
	equal(t, "pod", spec.SecurityContext, &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), WindowsOptions: &corev1.WindowsSecurityContextOptions{RunAsUserName: new("ContainerUser")},
	})
	equal(t, "container", spec.Containers[1].SecurityContext, nil)
}
