package failure

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const (
	oldRuntime = "Failed to create pod sandbox: can't set `spec.hostUsers: false`, runtime does not support user namespaces"
	noIDMap    = `unable to start container process: error during container init: failed to fulfil mount request: failed to set MOUNT_ATTR_IDMAP on /data: invalid argument`
	baseline   = `pods "drone-abc" is forbidden: violates PodSecurity "baseline:latest": non-default capabilities`
)

func confined(p *Pod) {
	builder := &p.Spec.Containers[1]
	builder.VolumeMounts = []corev1.VolumeMount{{Name: plan.ConfinementVolume}}
	builder.SecurityContext, p.Spec.HostUsers = &corev1.SecurityContext{ProcMount: new(corev1.UnmaskedProcMount)}, new(false)
}

func confinementMessages() map[string]message {
	cures := words(`step "Unit tests"`, "trusted", "for a plugin", "DRONE_RUNNER_PRIVILEGED_BUILTINS=true", "trust_forks")
	return map[string]message{
		"hostUsers dropped": {podWith(confined, func(p *Pod) { p.Spec.HostUsers = nil }).Classify(), Unconfinable, "the cluster dropped hostUsers", cures, nil},
		"procMount dropped": {podWith(confined, func(p *Pod) { p.Spec.Containers[1].SecurityContext.ProcMount = nil }).Classify(), Unconfinable, "procMount", cures, nil},
		"capabilities refused": {
			podWith(confined).ConfinementRefused(Refusal(errors.New(baseline), "the pod", "ci", 2)), Unconfinable, "Kubernetes refused the pod", cures, nil,
		},
		"an old runtime":        {podWith(confined).NoUserNamespace(oldRuntime), Unconfinable, "cannot make one", append(cures, "runc 1.2"), nil},
		"an old runtime unseen": {podWith(confined, creating, func(p *Pod) { p.NoEvents = true }).Slow("", time.Minute), Unconfinable, "cannot make one", append(cures, "events"), nil},
		"an unmappable volume":  {podWith(confined, containerEnded("clone", exit(128, "StartError", noIDMap))).Classify(), Unconfinable, "cannot map the owners", cures, nil},
	}
}

func TestOtherFaultsAreNotBlamedOnConfinement(t *testing.T) {
	pod := podWith(confined)
	expectReason(t, "a sound pod", pod.Classify(), None)
	expectReason(t, "a pull", pod.NoUserNamespace(`Pulling image "example.com/hostusers"`), None)
	expectReason(t, "a slow start, with events to tell", podWith(confined, creating).Slow("", time.Minute), StartTimeout)
	expectReason(t, "a network that is not ready", pod.NoUserNamespace("Failed to create pod sandbox: failed to assign an IP address"), None)
	expectReason(t, "a missing account", pod.ConfinementRefused(Refusal(errors.New(`serviceaccount "a" not found`), "the pod", "ci", 2)), Refused)
	expectReason(t, "a pod with no builder", podWith().ConfinementRefused(Refusal(errors.New(baseline), "the pod", "ci", 2)), Refused)
}

func TestOtherWordsOfARuntimeThatCannotConfineAreKnown(t *testing.T) {
	for _, cause := range []string{
		"failed to start noop process for unshare: fork/exec /proc/self/exe: no space left on device",
		"mount callback failed on /tmp/containerd-mount1: container ID 498008064 cannot be mapped to a host ID",
	} {
		expectReason(t, cause, podWith(confined).NoUserNamespace("Failed to create pod sandbox: rpc error: code = Unknown desc = "+cause), Unconfinable)
	}
}
