package pipeline

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// DecodeMetadata reads the metadata of a pipeline or a policy.
func DecodeMetadata(n yamldoc.Node) Metadata {
	var m Metadata
	n.Fields(fields{"namespace": text(&m.Namespace), "labels": textMap(&m.Labels), "annotations": textMap(&m.Annotations)})
	return m
}

// DecodeToleration reads an entry of the tolerations of a pipeline or a policy.
func DecodeToleration(n yamldoc.Node) corev1.Toleration {
	var t corev1.Toleration
	seconds := yamldoc.Optional(&t.TolerationSeconds, func(n node) int64 { return n.Int(-maxInt32, math.MaxInt64) })
	n.Fields(fields{
		"key":   text(&t.Key),
		"value": text(&t.Value),
		"operator": func(n node) {
			t.Operator = oneOf(n, corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt)
		},
		"effect": func(n node) {
			t.Effect = oneOf(n, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
		},
		"toleration_seconds": seconds,
		"tolerationseconds":  seconds,
	})
	return t
}

// oneOf reads one of Kubernetes' words, in any letter case.
func oneOf[T ~string](n node, words ...T) T {
	word := n.Text()
	if word == "" {
		return ""
	}
	names := make([]string, len(words))
	for i, w := range words {
		names[i] = string(w)
		if strings.EqualFold(word, names[i]) {
			return w
		}
	}
	n.Errorf("Kubernetes does not know %s; write one of %s", yamldoc.Quote(word), strings.Join(names, ", "))
	return ""
}

func decodeDNSConfig(n node) *corev1.PodDNSConfig {
	var c corev1.PodDNSConfig
	n.Fields(fields{"nameservers": texts(&c.Nameservers), "searches": texts(&c.Searches), "options": yamldoc.ListInto(&c.Options, decodeDNSOption)})
	if len(c.Nameservers)+len(c.Searches)+len(c.Options) == 0 {
		return nil
	}
	return &c
}

func decodeDNSOption(n node) corev1.PodDNSConfigOption {
	var o corev1.PodDNSConfigOption
	n.Fields(fields{"name": text(&o.Name), "value": yamldoc.Optional(&o.Value, node.Text)})
	return o
}

func decodeHostAlias(n node) corev1.HostAlias {
	var a corev1.HostAlias
	n.Fields(fields{"ip": text(&a.IP), "hostnames": texts(&a.Hostnames)})
	return a
}
