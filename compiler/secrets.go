package compiler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/registry/auths"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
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

// orderSecrets puts last a Secret without which no step can start, so that none
// begins in a pod whose other Secrets a quota then refuses. The scripts' is one, and is last already.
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

func addPullSecret(d *draft) error {
	registries, warnings := d.registries()
	d.plan.Warnings = append(d.plan.Warnings, warnings...)
	if len(registries) == 0 {
		return nil
	}
	key := corev1.DockerConfigJsonKey
	secret := d.addSecret("pull", corev1.SecretTypeDockerConfigJson, map[string]string{key: auths.Encode(registries...)}, []string{key})
	d.pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{secret}
	return nil
}

// registries lists the operator's credentials and then the pipeline's, so that
// the pipeline's win for a registry that both have.
func (in Input) registries() (registries []*drone.Registry, warnings []string) {
	registries = slices.Clone(in.Registries)
	for _, name := range in.Pipeline.PullSecrets {
		secret := in.Secrets[name]
		parsed, err := auths.ParseBytes(text.Decode([]byte(secret.Value)))
		switch {
		case secret.Value == "":
			warnings = append(warnings, fmt.Sprintf("image_pull_secrets: secret %q %s, so images are pulled without it", name, secret.whyMissing()))
		case err != nil || len(parsed) == 0:
			warnings = append(warnings, fmt.Sprintf(`image_pull_secrets: secret %q is not a Docker config.json with "auths", so images are pulled without it`, name))
		}
		slices.SortFunc(parsed, func(a, b *drone.Registry) int {
			return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Username, b.Username), cmp.Compare(a.Password, b.Password))
		})
		registries = append(registries, parsed...)
	}
	return registries, warnings
}
