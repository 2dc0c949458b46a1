// Package validity says what Kubernetes would refuse in a name, label or
// address, and what to write instead. The caller adds where the value came from.
package validity

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// PerStage, as a namespace's name, asks for a fresh namespace for each stage.
const PerStage = "drone-"

// Namespace accepts a namespace's name, PerStage and "".
func Namespace(name string) error {
	if name == "" || name == PerStage || len(validation.IsDNS1123Label(name)) == 0 {
		return nil
	}
	return notAName(name)
}

// Name accepts the name of an object, such as a node or a service account, and "".
func Name(name string) error {
	if name == "" || len(validation.IsDNS1123Subdomain(name)) == 0 {
		return nil
	}
	return notAName(name)
}

func notAName(name string) error {
	return fmt.Errorf("%q is not a name in Kubernetes; use lower-case letters, digits and '-'", name)
}

// IsVariableName reports whether every supported release of Kubernetes accepts the name, both for a variable and for a Secret's key.
func IsVariableName(name string) bool {
	return len(name) <= validation.DNS1123SubdomainMaxLength && len(validation.IsEnvVarName(name)) == 0
}

// IP accepts an IPv4 or IPv6 address.
func IP(text string) error {
	if len(validation.IsValidIPForLegacyField(nil, text, false, nil)) > 0 {
		return fmt.Errorf("%q is not an IP address, such as 10.0.0.1", text)
	}
	return nil
}

// Labels fails on the first label that Kubernetes would refuse.
func Labels(labels map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(validation.IsQualifiedName(key)) > 0 {
			return badKey(key)
		}
		if len(validation.IsValidLabelValue(labels[key])) > 0 {
			return fmt.Errorf("the value %q of %q is not valid in Kubernetes; use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", labels[key], key)
		}
	}
	return nil
}

// Annotations fails on the first annotation that Kubernetes would refuse.
func Annotations(annotations map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
			return badKey(key)
		}
	}
	return nil
}

func badKey(key string) error {
	return fmt.Errorf("the key %q is not valid in Kubernetes; write one such as team or example.com/team", key)
}

// Toleration fails on a toleration whose fields do not go together.
func Toleration(t corev1.Toleration) error {
	exists := t.Operator == corev1.TolerationOpExists
	switch {
	case t.Key == "" && !exists:
		return errors.New("a toleration has no key; add one, or \"operator: Exists\" to tolerate every taint")
	case exists && t.Value != "":
		return fmt.Errorf("the toleration of %q has both a value and the operator Exists; remove one", t.Key)
	case t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute:
		return fmt.Errorf("the toleration of %q has toleration_seconds, which needs \"effect: NoExecute\"", t.Key)
	case t.Operator == corev1.TolerationOpLt, t.Operator == corev1.TolerationOpGt:
		return Labels(map[string]string{t.Key: ""})
	case t.Key != "":
		return Labels(map[string]string{t.Key: t.Value})
	}
	return nil
}
