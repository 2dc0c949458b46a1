package compiler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const (
	// cloneProgram is the entrypoint of every Linux release of cloneImage.
	cloneImage   = "drone/git"
	cloneProgram = "/usr/local/bin/clone"

	relayVolume = "services"

	// probePeriod is in seconds. The kubelet also tries a probe whenever it looks at the pod, which is how it starts
	// so soon after its container. In an image with no shell, each try costs an event.
	probePeriod = 60
	// minProbedLimit leaves room for the runtime, which starts a probe within the container's limit.
	minProbedLimit = 24 * quantity.MiB
)

// measuresImages reports whether containers with no script can be measured from within.
func (d *draft) measuresImages() bool { return d.Config.Engine.Measure && !d.onWindows() }

// launchesClone is true of a clone step whose program is known, so that the launcher can start and measure it.
// A probe would miss most clones, as the kubelet runs none until it has started all of a pod's containers.
func (d *draft) launchesClone(s *step) bool {
	return d.measuresImages() && s.isClone && d.Tree == nil && s.image.Repository == cloneImage
}

// cloneScript has the launcher run the clone image's program.
func cloneScript(d *draft, s *step) script.File {
	s.Token = script.Token(d.Name, s.Container)
	sc := script.Step{Container: s.Container, Number: s.Number, Token: s.Token, Program: cloneProgram, Workspace: d.workspace, Measure: true}
	if d.rules.IsolatesClone() {
		sc.Workspace = pipeline.DefaultWorkspace
	}
	s.container.Command = sc.Command()
	s.mount(scriptsMount())
	return sc.File()
}

func scriptsMount() corev1.VolumeMount {
	return corev1.VolumeMount{Name: scriptsVolume, MountPath: script.Dir, ReadOnly: true}
}

// wantsProbe is true of a step that only a probe can measure. It leaves out the upload of a working tree, and
// kaniko, which unpacks the image that it builds over its own files: a probe would run that image's programs.
func (d *draft) wantsProbe(s *step) bool {
	isUpload := s.isClone && d.Tree != nil
	return d.measuresImages() && !s.hasScript() && !d.launchesClone(s) && !isUpload && !strings.Contains(s.image.Repository, "kaniko")
}

// addProbes has the kubelet run the sampler in the containers that have no launcher.
// It follows the policy's patch, whose own probe would merge with this one.
func addProbes(d *draft) error {
	deadline := int32(seconds(d.podDeadline())) //nolint:gosec // At most a year.
	containers := d.pod.Spec.Containers
	var probed []*step
	for i, s := range d.steps {
		c := &containers[i]
		limit := c.Resources.Limits.Memory().Value()
		if !d.wantsProbe(s) || c.ReadinessProbe != nil || 0 < limit && limit < minProbedLimit {
			continue
		}
		command := script.Probe(s.Number, script.Token(d.Name, s.Container))
		c.ReadinessProbe = &corev1.Probe{ProbeHandler: execProbe(command), TimeoutSeconds: deadline, PeriodSeconds: probePeriod}
		c.VolumeMounts, probed = append(c.VolumeMounts, scriptsMount()), append(probed, s)
	}
	if len(probed) == 0 {
		return nil
	}
	keepFirstProber(&containers[0], probed[0].isClone, deadline)
	addRelay(d, probed)
	return nil
}

func execProbe(command []string) corev1.ProbeHandler {
	return corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: command}}
}

// keepFirstProber spares later steps a delay. The kubelet drops the prober of an ended container at its next period,
// makes it again when it next looks at the pod, and has to look once more for that. In this circle, an image
// takes up to 2 s longer to swap. Up to Kubernetes 1.36 it makes no prober while it still has the
// first container's, so that one gets a period as long as the pod's life. A plugin's needs its short one.
func keepFirstProber(first *corev1.Container, isProbedClone bool, deadline int32) {
	switch {
	case isProbedClone:
		first.ReadinessProbe.PeriodSeconds = deadline
	case first.StartupProbe == nil && first.ReadinessProbe == nil && first.LivenessProbe == nil:
		first.LivenessProbe = &corev1.Probe{ProbeHandler: execProbe([]string{"never-runs"}), InitialDelaySeconds: deadline, PeriodSeconds: deadline}
	}
}

// addRelay gives the services' probes a folder to report in. A privileged one can always reach its log, and must not write where other steps do.
// Nor may a plugin with more rights than its pipeline read there, where a service can leave a link to any of its files.
func addRelay(d *draft, probed []*step) {
	containers := d.pod.Spec.Containers
	writes := func(s *step) bool { return s.Detached && !plan.IsPrivileged(containers[s.Number-1]) }
	if !slices.ContainsFunc(probed, writes) {
		return
	}
	d.addVolume(relayVolume, emptyDir())
	for i, s := range d.steps {
		isProbed := slices.Contains(probed, s)
		outranks := plan.IsPrivileged(containers[i]) && !d.rules.Rights().Privileges
		if !s.isClone && (isProbed && !outranks || s.hasScript()) {
			mount := corev1.VolumeMount{Name: relayVolume, MountPath: script.RelayDir, ReadOnly: !isProbed || !writes(s)}
			containers[i].VolumeMounts = append(containers[i].VolumeMounts, mount)
		}
	}
}
