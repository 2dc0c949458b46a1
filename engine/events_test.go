package engine

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAMissingEventRulesOutAnEvictionOnlyIfTheKubeletStillSentWarnings(t *testing.T) {
	probes := func(count int32) corev1.Event { return corev1.Event{Reason: "Unhealthy", Count: count} }
	for name, c := range map[string]struct {
		warnings []corev1.Event
		message  string
		known    bool
	}{
		"no warning":       {known: true},
		"one plugin":       {warnings: []corev1.Event{probes(2), probes(2)}, known: true},
		"many plugins":     {warnings: []corev1.Event{probes(9), probes(8), probes(8)}},
		"among many, sent": {warnings: []corev1.Event{probes(24), {Reason: "Evicted", Message: "too full"}}, message: "too full", known: true},
	} {
		if message, known := evictionAmong(c.warnings); message != c.message || known != c.known {
			t.Errorf("%s: the eviction is %q, and is known: %t", name, message, known)
		}
	}
}
