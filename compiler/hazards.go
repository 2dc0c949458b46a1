package compiler

import (
	"cmp"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// This file finds what could let a step change something outside its pod, which a second run would change again.

// stepHazards gives the first hazard of each step, or "" for one that is harmless.
func stepHazards(d *draft) ([]plan.Hazard, error) {
	pod, err := previewPod(d)
	if err != nil {
		return nil, err
	}
	shared := d.sharedHazard(pod)
	hazards := make([]plan.Hazard, len(d.steps))
	for i, s := range d.steps {
		hazards[i] = cmp.Or(d.writtenHazard(s), containerHazard(pod, pod.Spec.Containers[i]), shared)
	}
	return hazards, nil
}

// previewPod is the pod as far as it stands, with the policy's patch. It has none of the runner's own Secrets yet, nor the cache's claim.
func previewPod(d *draft) (*corev1.Pod, error) {
	pod := *d.pod
	pod.Spec.Containers = make([]corev1.Container, len(d.steps))
	for i, s := range d.steps {
		pod.Spec.Containers[i] = s.container
		pod.Spec.Containers[i].SecurityContext = d.controls.SecurityContext
	}
	return d.policy().PatchPod(&pod)
}

// credentialUse matches a command that writes with the clone credentials, or takes them in hand.
// Every step of a private repository has them unasked, so that alone is no sign.
var credentialUse = regexp.MustCompile(`\bgit\b[^\n;|&]*\spush\b|DRONE_NETRC_(USERNAME|PASSWORD|FILE)|\.netrc\b`)

func (d *draft) writtenHazard(s *step) plan.Hazard {
	// A detached step with neither commands nor settings is a server, such as a database.
	if len(s.source.Settings) > 0 || !s.hasCommands() && !s.Detached {
		return plan.IsPlugin
	}
	for _, value := range s.variables {
		if d.Secrets[value.Secret].Value != "" {
			return plan.HasSecret
		}
	}
	if s.privileges == trust.Privileged {
		return plan.HasPrivileges
	}
	hasCredentials := d.Netrc != nil && d.Netrc.Machine != "" && d.rules.SharesCredentials()
	return onlyIf(hasCredentials && slices.ContainsFunc(s.commands(), credentialUse.MatchString), plan.UsesCredentials)
}

// sharedHazard is one that every step has. What a patch adds to the pod serves them all.
func (d *draft) sharedHazard(pod *corev1.Pod) plan.Hazard {
	spec := pod.Spec
	account := cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, "default")
	switch {
	case slices.ContainsFunc(d.Variables, func(v Variable) bool { return v.Masked && v.Value != "" }):
		return plan.HasSecret
	case spec.HostPID || spec.HostIPC || spec.HostNetwork:
		return plan.HasPrivileges
	case account != "default" && account != d.Config.Pod.ServiceAccount:
		return plan.HasServiceAccount
	}
	for _, added := range slices.Concat(spec.InitContainers, spec.Containers[len(d.steps):]) {
		hazard := containerHazard(pod, added)
		if hazard != "" && added.Image != "" { // one with no image was meant for a step that this pipeline lacks
			return hazard
		}
	}
	return ""
}

func containerHazard(pod *corev1.Pod, c corev1.Container) plan.Hazard {
	switch {
	case slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil }),
		slices.ContainsFunc(c.EnvFrom, func(from corev1.EnvFromSource) bool { return from.SecretRef != nil }):
		return plan.HasSecret
	case grantsPrivileges(c.SecurityContext):
		return plan.HasPrivileges
	case len(c.VolumeDevices) > 0:
		return plan.HasVolume
	}
	for _, volume := range pod.Spec.Volumes {
		hazard := volumeHazard(volume.VolumeSource)
		if hazard != "" && slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }) {
			return hazard
		}
	}
	return ""
}

func grantsPrivileges(context *corev1.SecurityContext) bool {
	if context == nil {
		return false
	}
	added := cmp.Or(context.Capabilities, &corev1.Capabilities{}).Add
	return isTrue(context.Privileged) || slices.ContainsFunc(added, func(c corev1.Capability) bool { return c == "ALL" || c == "SYS_ADMIN" })
}

// volumeHazard counts any kind of volume that is not known to end with its pod.
func volumeHazard(v corev1.VolumeSource) plan.Hazard {
	isSecret := func(p corev1.VolumeProjection) bool { return p.Secret != nil || p.ServiceAccountToken != nil }
	switch {
	case v.Secret != nil:
		return plan.HasSecret
	case v.Projected != nil:
		return onlyIf(slices.ContainsFunc(v.Projected.Sources, isSecret), plan.HasSecret)
	case v.EmptyDir != nil, v.Ephemeral != nil, v.ConfigMap != nil, v.DownwardAPI != nil, v.Image != nil:
		return ""
	}
	return plan.HasVolume
}
