package failure

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const (
	// otherWaysToBuild are the cures that need no change to the cluster.
	otherWaysToBuild = "Or use an unprivileged builder, get the repository trusted, or for a plugin have an operator " +
		"give root on the node with DRONE_RUNNER_PRIVILEGED_BUILTINS=true; forks also need trust_forks."
	// otherWayToSocket is that of the daemon for docker.sock, which trust alone leaves confined.
	otherWayToSocket = "Or, in a trusted repository, give the step that mounts docker.sock privileged: true."
	// NodeRequirements is what a node needs for user namespaces.
	NodeRequirements = "Linux 6.3, containerd 2.0 or CRI-O 1.25, and runc 1.2"

	nodeCure = "Run it on a node with " + NodeRequirements + "."
)

// cannotConfine is the failure of a pod that has a confined step, and would get no user namespace.
func (p Pod) cannotConfine(why, cure string) *Failure {
	name := plan.ConfinedContainers(p.Pod)[0].Name
	if step := p.stepOf(name); step != nil {
		name = step.Name
	}
	otherWays := otherWaysToBuild
	if name == plan.SocketStep {
		otherWays = otherWayToSocket
	}
	return New(Unconfinable, sentence("step %q runs Docker in a user namespace, but %s", name, why), cure+" "+otherWays)
}

func (p Pod) isConfined() bool { return len(plan.ConfinedContainers(p.Pod)) > 0 }

// confinementDropped checks the pod as it is stored. An API server drops the fields of a feature that is
// off without a word, and so may a webhook. Without hostUsers, the step's capabilities would be real.
func (p Pod) confinementDropped() *Failure {
	const cure = "That needs Kubernetes 1.33, or the feature gates UserNamespacesSupport and ProcMountType."
	isMasked := func(c corev1.Container) bool {
		return c.SecurityContext == nil || ptr.Deref(c.SecurityContext.ProcMount, "") != corev1.UnmaskedProcMount
	}
	switch {
	case !p.isConfined():
		return nil
	case ptr.Deref(p.Spec.HostUsers, true):
		return p.cannotConfine("the cluster dropped hostUsers from the pod", cure)
	case slices.ContainsFunc(plan.ConfinedContainers(p.Pod), isMasked):
		return p.cannotConfine("the cluster dropped procMount from the pod", cure)
	}
	return nil
}

// ConfinementRefused explains why the API server refused a pod, if it may be the user namespace or the capabilities. Otherwise it returns the refusal.
func (p Pod) ConfinementRefused(refusal *Failure) *Failure {
	if !p.isConfined() || refusal.Reason != Refused || !containsAny(refusal.Cause, "hostusers", "procmount", "capabilit", "seccomp", "apparmor") {
		return refusal
	}
	return p.cannotConfine(refusal.Cause, "An operator can allow such pods in the namespace; Pod Security does only at its level privileged.")
}

// NoUserNamespace explains a pod whose latest event says that its node cannot make one. It returns nil for any other.
func (p Pod) NoUserNamespace(event string) *Failure {
	_, words, isOfSandbox := strings.Cut(event, "Failed to create pod sandbox: ")
	if !isOfSandbox || !containsAny(words, "hostusers", "user namespace", "unshare", "cannot be mapped to a host id") || !p.isConfined() {
		return nil
	}
	return p.cannotConfine(fmt.Sprintf("node %s cannot make one: %s", p.Spec.NodeName, noiseInEvents.ReplaceAllString(words, "")), nodeCure)
}

// unmappableVolume finds a volume whose owners the kernel cannot map into the user namespace: one on NFS, or, before Linux 6.3, any Secret.
func (p Pod) unmappableVolume() *Failure {
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		end, waiting := ptr.Deref(status.State.Terminated, corev1.ContainerStateTerminated{}), ptr.Deref(status.State.Waiting, corev1.ContainerStateWaiting{})
		failed := end.Reason == "StartError" || waiting.Reason == "CreateContainerError"
		if failed && containsAny(end.Message+waiting.Message, "idmap", "mount_setattr") && p.isConfined() {
			return p.cannotConfine(fmt.Sprintf("node %s cannot map the owners of one of the pod's volumes into it", p.Spec.NodeName),
				"That needs Linux 6.3, and no volume on NFS.")
		}
	}
	return nil
}
