package doctor

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// mutation is a kind of change that admission can make to a pod.
type mutation struct {
	// find describes each such change.
	find func(sent, stored *corev1.Pod) []string
	cure string
}

var mutations = []mutation{
	{
		changedAmounts("request", requestsOf, corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage),
		"Pods then reserve other figures than their logs and \"explain\" show. Set DRONE_RESOURCE_MIN_REQUEST_* or DRONE_RESOURCE_REQUEST_* to what the cluster wants.",
	},
	{
		changedAmounts("limit", limitsOf, corev1.ResourceCPU, corev1.ResourceMemory),
		"A step is throttled or killed at that figure. Raise DRONE_RESOURCE_MIN_REQUEST_* if the limit follows the request, or else set DRONE_RESOURCE_LIMIT_*.",
	},
	{
		changedAmounts("limit", limitsOf, corev1.ResourceEphemeralStorage),
		"A build is evicted when a step writes more than that. If the limit follows the request, it shrinks with each further step: " +
			"set DRONE_RESOURCE_MIN_REQUEST_EPHEMERAL_STORAGE to what one step may write.",
	},
	{addedContainers, "Builds run with it, and its requests count towards quotas. To be rid of it, put the injector's opt-out in DRONE_ANNOTATIONS_DEFAULT or DRONE_LABELS_DEFAULT."},
	{changedImages, "A step starts by a change of its container's image, so the webhook must also handle updates of pods, and leave unchanged images alone."},
	{sharedProcesses, "Steps could then read each other's secrets before their turn. Set DRONE_ENGINE_START=late, or exempt build pods."},
	{protectedOnAutopilot, "Autopilot gives such pods higher minimum requests, and bills those. Unless builds must outlast node upgrades, set DRONE_ENGINE_PROTECT_PODS=false."},
}

// checkMutations compares the pod that was sent with the one that a dry run would have stored.
func checkMutations(r *report, subject string, sent, stored *corev1.Pod) {
	unchanged := true
	for _, m := range mutations {
		if changes := m.find(sent, stored); len(changes) > 0 {
			r.add(warning, subject, "admission "+strings.Join(changes, "; ")+".", m.cure)
			unchanged = false
		}
	}
	if unchanged {
		r.add(ok, subject, "admission changes nothing in its sizes, containers or images")
	}
}

// requestsOf fills in what the API server does: a request that is not set is the limit.
func requestsOf(c corev1.Container) corev1.ResourceList {
	requests := corev1.ResourceList{}
	maps.Copy(requests, c.Resources.Limits)
	maps.Copy(requests, c.Resources.Requests)
	return requests
}

func limitsOf(c corev1.Container) corev1.ResourceList { return c.Resources.Limits }

func changedAmounts(kind string, of func(corev1.Container) corev1.ResourceList, names ...corev1.ResourceName) func(sent, stored *corev1.Pod) []string {
	return func(sent, stored *corev1.Pod) (changes []string) {
		for before, after := range pairs(sent, stored) {
			for _, name := range names {
				if from, to := of(before)[name], of(after)[name]; !from.Equal(to) {
					changes = append(changes, fmt.Sprintf("changes the %s %s of %q from %s to %s", name, kind, before.Name, orNone(from), orNone(to)))
				}
			}
		}
		return changes
	}
}

func orNone(amount resource.Quantity) string {
	if amount.IsZero() {
		return "none"
	}
	return amount.String()
}

// pairs yields each container as it was sent, and as it would be stored.
func pairs(sent, stored *corev1.Pod) iter.Seq2[corev1.Container, corev1.Container] {
	return func(yield func(before, after corev1.Container) bool) {
		for _, before := range sent.Spec.Containers {
			i := slices.IndexFunc(stored.Spec.Containers, named(before.Name))
			if i >= 0 && !yield(before, stored.Spec.Containers[i]) {
				return
			}
		}
	}
}

func named(name string) func(corev1.Container) bool {
	return func(c corev1.Container) bool { return c.Name == name }
}

func addedContainers(sent, stored *corev1.Pod) (changes []string) {
	ours := slices.Concat(sent.Spec.InitContainers, sent.Spec.Containers)
	for _, c := range slices.Concat(stored.Spec.InitContainers, stored.Spec.Containers) {
		if !slices.ContainsFunc(ours, named(c.Name)) {
			changes = append(changes, fmt.Sprintf("adds the container %q", c.Name))
		}
	}
	return changes
}

func changedImages(sent, stored *corev1.Pod) (changes []string) {
	for before, after := range pairs(sent, stored) {
		if before.Image != after.Image {
			changes = append(changes, fmt.Sprintf("changes the image of %q from %s to %s", before.Name, before.Image, after.Image))
		}
	}
	return changes
}

func sharedProcesses(sent, stored *corev1.Pod) []string {
	shares := func(pod *corev1.Pod) bool {
		return pod.Spec.HostPID || ptr.Deref(pod.Spec.ShareProcessNamespace, false)
	}
	waitsEarly := slices.ContainsFunc(sent.Spec.Containers, func(c corev1.Container) bool { return c.Stdin })
	if waitsEarly && shares(stored) && !shares(sent) {
		return []string{"lets the containers see each other's processes"}
	}
	return nil
}

func protectedOnAutopilot(_, stored *corev1.Pod) []string {
	for key := range stored.Annotations {
		if strings.HasPrefix(key, "autopilot.gke.io/") && stored.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false" {
			return []string{`is GKE Autopilot's, to which safe-to-evict: "false" means an extended-duration pod`}
		}
	}
	return nil
}

// checkAssignedUser is for DRONE_POD_ASSIGNED_IDS, which counts on the cluster for a user.
func checkAssignedUser(r *report, subject string, stored *corev1.Pod) {
	pod := ptr.Deref(stored.Spec.SecurityContext, corev1.PodSecurityContext{})
	own := ptr.Deref(stored.Spec.Containers[0].SecurityContext, corev1.SecurityContext{})
	switch user := cmp.Or(own.RunAsUser, pod.RunAsUser); {
	case user != nil:
		r.add(ok, subject, fmt.Sprintf("would run as user %d", *user))
	case ptr.Deref(cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot), false):
		r.add(fault, subject, "the cluster assigns no user, so an image that runs as root cannot start, and the clone image does.",
			"Unset DRONE_POD_ASSIGNED_IDS (in the chart: assignedIDs). On OpenShift, keep it, and take anyuid from the runner's and the builds' service accounts.")
	}
}
