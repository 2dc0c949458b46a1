package compiler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/registry/auths"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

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
