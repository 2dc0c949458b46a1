package compiler

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// placePod says where the pod runs, as whom, and how it resolves names.
func placePod(d *draft) error {
	spec := &d.pod.Spec
	spec.ServiceAccountName = d.serviceAccount()
	spec.NodeName = d.Pipeline.NodeName
	spec.NodeSelector = d.nodeSelector()
	spec.Tolerations = d.tolerations()
	spec.DNSConfig = d.Pipeline.DNSConfig.DeepCopy()
	spec.HostAliases = hostAliases(d)
	return nil
}

func (in Input) serviceAccount() string {
	return cmp.Or(in.policy().ServiceAccount, in.Pipeline.ServiceAccount, in.Config.Pod.ServiceAccount)
}

// nodeSelector takes one selector whole, and adds the platform to it.
func (in Input) nodeSelector() map[string]string {
	selector := map[string]string{}
	if os := in.Pipeline.Platform.OS; os != "" {
		selector[corev1.LabelOSStable] = strings.ToLower(os)
	}
	if arch := in.Pipeline.Platform.Arch; arch != "" {
		selector[corev1.LabelArchStable] = nodeArch(strings.ToLower(arch))
	}
	switch own := in.Pipeline.NodeSelector; {
	case in.policy().NodeSelector != nil:
		maps.Copy(selector, in.policy().NodeSelector)
	case len(own) > 0, own != nil && in.trustRules().MayClearNodeSelector():
		maps.Copy(selector, own)
	default:
		maps.Copy(selector, in.Config.Pod.NodeSelector)
	}
	return onlyIf(len(selector) > 0, selector)
}

// nodeArch turns the names that uname gives into those of a node's label, as
// no node would ever match them.
func nodeArch(arch string) string {
	switch arch {
	case "x86_64", "x86-64", "x64":
		return "amd64"
	case "aarch64", "arm64v8":
		return "arm64"
	case "armv6l", "armv7", "armv7l", "armhf":
		return "arm"
	}
	return arch
}

// tolerations returns the policy's or the pipeline's, and adds a time limit for a node that is unreachable or not ready.
// Once one of a pod's containers has exited, that eviction is the only sign that its node has died.
func (in Input) tolerations() []corev1.Toleration {
	given := in.policy().Tolerations
	if len(given) == 0 {
		given = in.Pipeline.Tolerations
	}
	var tolerations []corev1.Toleration
	for _, t := range given {
		tolerations = append(tolerations, *t.DeepCopy())
	}
	for _, taint := range []string{corev1.TaintNodeUnreachable, corev1.TaintNodeNotReady} {
		if !slices.ContainsFunc(given, func(t corev1.Toleration) bool { return toleratesEviction(t, taint) }) {
			tolerations = append(tolerations, corev1.Toleration{
				Key:               taint,
				Operator:          corev1.TolerationOpExists,
				Effect:            corev1.TaintEffectNoExecute,
				TolerationSeconds: new(seconds(in.Config.Engine.NodeGrace.Value())),
			})
		}
	}
	return tolerations
}

func toleratesEviction(t corev1.Toleration, taint string) bool {
	return (t.Key == taint || t.Key == "") && t.Value == "" && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
}

// hostAliases lets services and detached steps answer under their names.
func hostAliases(d *draft) []corev1.HostAlias {
	local := corev1.HostAlias{IP: "127.0.0.1"}
	for _, s := range d.declared {
		if name := strings.ToLower(s.Name); s.Detached && len(validation.IsDNS1123Subdomain(name)) == 0 {
			local.Hostnames = append(local.Hostnames, name)
		}
	}
	var aliases []corev1.HostAlias
	for _, alias := range append([]corev1.HostAlias{local}, d.Pipeline.HostAliases...) {
		if len(alias.Hostnames) > 0 {
			aliases = append(aliases, *alias.DeepCopy())
		}
	}
	return aliases
}
