package compiler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const secretsSuffix = "secrets"

// addSecret appends a Secret to the plan, which keeps the order of the calls.
func (d *draft) addSecret(suffix string, kind corev1.SecretType, values map[string]string, hidden []string) corev1.LocalObjectReference {
	secret := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Name: d.secretName(suffix), Namespace: d.pod.Namespace, Labels: d.runnerLabels()},
		Type:       kind,
		Data:       make(map[string][]byte, len(values)),
	}
	for key, value := range values {
		secret.Data[key] = []byte(value)
	}
	d.plan.Secrets = append(d.plan.Secrets, plan.Secret{Object: secret, Hidden: hidden})
	return corev1.LocalObjectReference{Name: secret.Name}
}

// orderSecrets makes sure that the last Secret to be created is one that every step needs, so that no step begins
// in a pod whose other Secrets a quota then refuses. The scripts' Secret is such a one, and is last if it exists.
func orderSecrets(d *draft) error {
	if secrets := d.plan.Secrets; secrets[len(secrets)-1].Object.Name != d.secretName("scripts") {
		d.plan.Secrets = slices.Concat(secrets[1:], secrets[:1]) // the variables that all steps share
	}
	return nil
}

func (in Input) secretName(suffix string) string { return in.Name + "-" + suffix }

func (in Input) fromSecret(variable, key string) corev1.EnvVar {
	return corev1.EnvVar{Name: variable, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: in.secretName(secretsSuffix)},
		Key:                  key,
	}}}
}

func (s Secret) whyMissing() string { return cmp.Or(s.Missing, "does not exist") }
