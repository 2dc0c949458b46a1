package compiler

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
)

const (
	tmateContainer = "tmate"
	tmateDir       = "/usr/drone/bin"
)

// addTmate copies the tmate program into the steps of a debug build.
func addTmate(d *draft) error {
	if !d.usesTmate() {
		return nil
	}
	mount := corev1.VolumeMount{Name: tmateVolume, MountPath: tmateDir}
	d.addVolume(tmateVolume, emptyDir())
	for _, s := range d.steps {
		if !s.mountsAt(tmateDir) {
			s.mount(mount)
		}
	}
	d.pod.Spec.InitContainers = []corev1.Container{{
		Name:            tmateContainer,
		Image:           imageref.Parse(d.Config.Tmate.Image).Full,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Command:         []string{"/bin/drone-runner-docker"},
		Args:            []string{"copy"},
		VolumeMounts:    []corev1.VolumeMount{mount},
		// A step's figures suit the namespace's LimitRanges, and add nothing to the pod's.
		Resources: withoutExtended(d.steps[0].container.Resources),
	}}
	return nil
}

func withoutExtended(resources corev1.ResourceRequirements) corev1.ResourceRequirements {
	kept := *resources.DeepCopy()
	for _, list := range []corev1.ResourceList{kept.Requests, kept.Limits} {
		for name := range list {
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage {
				delete(list, name)
			}
		}
	}
	return kept
}

func (in Input) tmateVariables() map[string]string {
	tmate := in.Config.Tmate
	return onlyIf(tmate.Host != "", map[string]string{
		"DRONE_TMATE_HOST":                tmate.Host,
		"DRONE_TMATE_PORT":                tmate.Port,
		"DRONE_TMATE_FINGERPRINT_RSA":     tmate.RSA,
		"DRONE_TMATE_FINGERPRINT_ED25519": tmate.ED25519,
	})
}
