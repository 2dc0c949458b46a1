package pipeline

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func allControls(t *testing.T) Controls {
	t.Helper()
	var c Controls
	for key, text := range map[string]string{
		"affinity":                        `{"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}}`,
		"topology_spread":                 "- maxSkew: 1\n  labelSelector:\n    matchLabels: {io.drone: true}\n",
		"priority_class":                  "low",
		"runtime_class":                   " gvisor ",
		"pod_security_context":            "{fsGroup: 1000}",
		"security_context":                "runAsNonRoot: yes",
		"automount_service_account_token": "false",
		"workspace_volume":                "{size: 50Gi, storage_class: fast}",
	} {
		if err := c.Set(key, text); err != nil {
			t.Fatal(key, err)
		}
	}
	return c
}

func TestEachControlIsSetFromYAMLOrJSON(t *testing.T) {
	c := allControls(t)
	wantEqual(t, Controls{
		Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: "zone"}},
		}},
		TopologySpread: []corev1.TopologySpreadConstraint{{MaxSkew: 1, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"io.drone": "true"}}}},
		PriorityClass:  "low", RuntimeClass: "gvisor",
		PodSecurityContext:           &corev1.PodSecurityContext{FSGroup: new(int64(1000))},
		SecurityContext:              &corev1.SecurityContext{RunAsNonRoot: new(true)},
		AutomountServiceAccountToken: new(false),
		WorkspaceVolume:              &WorkspaceVolume{Size: 50 << 30, StorageClass: "fast"},
	}, c)
	wantEqual(t, ControlKeys(), c.Keys())
}

func TestBlankTextSetsNoControl(t *testing.T) {
	var c Controls
	for _, key := range ControlKeys() {
		wantEqual(t, nil, c.Set(key, " "))
	}
	wantEqual(t, nil, c.Keys())
}

func TestAFaultyControlIsRefusedAndNotSet(t *testing.T) {
	for _, tc := range []struct{ key, text, want string }{
		{"security_context", "{runAsUser: 1, runAsGrop: 1}", `runAsGrop: Kubernetes has no such key; did you mean "runAsGroup"?`},
		{"security_context", "runAsUser: 1\ncapabilities: [ALL]", "line 2: capabilities: must be a mapping"},
		{"workspace_volume", "{size: 1Gi, storageClass: a}", `storageClass: unknown key`},
		{"affinity", "{", "line 1: this is not valid YAML"},
		{"afinity", "{}", `"afinity" is not a pod control; did you mean "affinity"?`},
	} {
		var c Controls
		if err := c.Set(tc.key, tc.text); err == nil || !strings.HasPrefix(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %s", tc.text, err, tc.want)
		}
		wantEqual(t, nil, c.Keys())
	}
}

func TestOverlayReplacesWholeControlsAndSharesNothing(t *testing.T) {
	base := allControls(t)
	wantEqual(t, base, Controls{}.Overlay(base))

	top := Controls{SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(1))}, AutomountServiceAccountToken: new(true)}
	got, want := base.Overlay(top), allControls(t)
	want.SecurityContext, want.AutomountServiceAccountToken = top.SecurityContext, new(true)
	wantEqual(t, want, got)

	got.TopologySpread[0].LabelSelector.MatchLabels["a"] = "b"
	*got.PodSecurityContext.FSGroup, got.WorkspaceVolume.Size, got.Affinity.PodAntiAffinity = 1, 1, nil
	wantEqual(t, allControls(t), base)
}
