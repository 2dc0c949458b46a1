package compiler

import (
	"cmp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// allowShells lets the steps of a debug build stay open when they fail. Each saves its variables,
// and so its secrets, in a volume that no other step has. A service is left out, as no step would learn of its end.
func allowShells(d *draft) error {
	if !d.Shell && !d.Build.Debug || d.usesTmate() {
		return nil
	}
	found := false
	for _, s := range d.steps {
		if !s.hasScript() || s.Detached || d.onWindows() {
			continue
		}
		volume := shellVolumePrefix + strconv.Itoa(s.Number)
		d.addVolume(volume, emptyDir())
		s.mount(corev1.VolumeMount{Name: volume, MountPath: script.ShellDir})
		s.StaysOpen, found = true, true
	}
	if !found {
		d.warnf("this build opens no shell: that needs a step with commands, on Linux")
	}
	return nil
}

// shellsCloseAt is shortly before the stage's timeout, which leaves the steps that run on failure some time.
func (in Input) shellsCloseAt() time.Time {
	started := time.Unix(cmp.Or(in.Stage.Started, in.Now.Unix()), 0)
	return started.Add(in.timeout() - min(in.timeout()/10, 5*time.Minute))
}
