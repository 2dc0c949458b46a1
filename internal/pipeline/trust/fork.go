package trust

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// withhold takes out of the runner's and the pipeline's controls what the build has no right to.
func (r Rules) withhold(c *pipeline.Controls) {
	has := r.Rights()
	if !has.Token {
		c.AutomountServiceAccountToken = new(false)
	}
	if has.AnySyscall {
		return
	}
	if pod := c.PodSecurityContext; pod != nil && isUnconfined(pod.SeccompProfile) {
		pod.SeccompProfile = nil
	}
	if container := c.SecurityContext; container != nil && isUnconfined(container.SeccompProfile) {
		container.SeccompProfile = nil
	}
}

func isUnconfined(profile *corev1.SeccompProfile) bool {
	return profile != nil && profile.Type == corev1.SeccompProfileTypeUnconfined
}

// filterSyscalls gives the runtime's profile to a pod that must have one, and has none. A pipeline for Windows gets
// it too, as a node selector can send that to Linux. Only a restricted one cannot go there, and may name no profile.
func (r Rules) filterSyscalls(c *pipeline.Controls) {
	if r.Rights().AnySyscall || r.Pipeline.Platform.OS == "windows" && r.Config.Pod.Security == config.Restricted {
		return
	}
	pod := cmp.Or(c.PodSecurityContext, &corev1.PodSecurityContext{})
	pod.SeccompProfile = cmp.Or(pod.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	c.PodSecurityContext = pod
}

// Metadata is the pipeline's, without the labels and annotations that the pod may not have.
// Network policies, admission webhooks and injectors of secrets act on them.
func (r Rules) Metadata() pipeline.Metadata {
	if r.Rights().Metadata {
		return r.Pipeline.Metadata
	}
	return pipeline.Metadata{Namespace: r.Pipeline.Metadata.Namespace}
}

// Withheld tells a fork's developer what the repository's own builds have and this one lacks, or is "".
func (r Rules) Withheld() string {
	has, own := r.Rights(), r.Pipeline.Metadata
	var lacks []string
	if !has.Credentials && r.hasCredentials() {
		lacks = append(lacks, "no clone credentials outside the clone step")
	}
	if !has.Token && !isTrue(r.Policy.Controls.AutomountServiceAccountToken) {
		lacks = append(lacks, "no service-account token")
	}
	if !has.Metadata && len(own.Labels)+len(own.Annotations) > 0 {
		lacks = append(lacks, "none of the pipeline's labels and annotations")
	}
	if len(lacks) == 0 {
		return ""
	}
	return r.describeBuild() + " gets " + strings.Join(lacks, ", ")
}
