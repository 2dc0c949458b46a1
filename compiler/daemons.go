package compiler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

const daemonVolume = "docker-shims"

// prepareDaemons gives each Docker daemon the shims that pass it the pod's MTU, which only the node knows, and its layers.
func prepareDaemons(d *draft) error {
	// A shim cannot be mounted in a volume that may be read-only, and must not hide what the pipeline has put there.
	daemons := slices.DeleteFunc(slices.Clone(d.steps), func(s *step) bool {
		return !s.runsDaemon || slices.ContainsFunc(script.DaemonShims(), func(shim script.Shim) bool { return s.hasMountAround(shim.Path) })
	})
	if len(daemons) == 0 {
		return nil
	}
	mounts, dirs := d.addShims(daemonVolume, script.DaemonShims()), layerDirs{}
	for _, s := range daemons {
		s.mount(mounts...)
		// The variable is always the runner's, as it tells a privileged daemon where its data is.
		s.container.Env = slices.DeleteFunc(s.container.Env, func(v corev1.EnvVar) bool { return v.Name == script.LayersVariable })
		s.setVariable(script.LayersVariable, mountLayers(d, s, dirs))
	}
	return nil
}

// addShims adds a volume with some shims, and returns their mounts.
func (d *draft) addShims(volume string, shims []script.Shim) (mounts []corev1.VolumeMount) {
	texts := map[string]string{}
	for _, shim := range shims {
		texts[shim.Key] = shim.Text
		mounts = append(mounts, corev1.VolumeMount{Name: volume, SubPath: shim.Key, MountPath: shim.Path, ReadOnly: true})
	}
	secret := d.addSecret(volume, corev1.SecretTypeOpaque, texts, nil)
	d.addVolume(volume, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret.Name, DefaultMode: new(int32(0o555))}})
	return mounts
}

// hasMountAround reports whether one of a step's mounts is at a path, above it or below it.
func (s *step) hasMountAround(dir string) bool {
	return slices.ContainsFunc(s.container.VolumeMounts, func(m corev1.VolumeMount) bool {
		return absolute(m.MountPath) == dir || isBelow(dir, m.MountPath) || isBelow(m.MountPath, dir)
	})
}
