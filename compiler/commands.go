package compiler

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// setCommands says what each container runs, and where. The scripts' Secret
// comes last: no container starts until it can be mounted, and by then the
// others exist.
func setCommands(d *draft) error {
	var files []script.File
	hostVolumes := d.hostVolumes()
	for _, s := range d.steps {
		atTurn := setWorkingDir(d, s)
		if !d.onWindows() {
			keepEarlyDirsWritable(d, s, hostVolumes)
		}
		setReadiness(d, s, atTurn)
		if s.hasScript() {
			files = append(files, setScript(d, s, atTurn))
		} else if err := setArguments(s); err != nil {
			return err
		}
	}
	if len(files) == 0 {
		return nil
	}
	if !d.onWindows() {
		files = append(files, script.Launcher())
	}
	texts, source := map[string]string{}, &corev1.SecretVolumeSource{DefaultMode: new(int32(0o444))}
	for _, file := range files {
		texts[file.Key] = file.Text
		source.Items = append(source.Items, corev1.KeyToPath{Key: file.Key, Path: file.Name})
	}
	source.SecretName = d.addSecret("scripts", corev1.SecretTypeOpaque, texts, nil).Name
	d.addVolume(scriptsVolume, corev1.VolumeSource{Secret: source})
	return nil
}

func setScript(d *draft, s *step, workingDir string) script.File {
	dir := windowsPath(script.Dir)
	if !d.onWindows() {
		dir, s.Token = script.Dir, script.Token(d.Name, s.Container)
	}
	sc := script.Step{
		Container:  s.Container,
		Number:     s.Number,
		Token:      s.Token,
		Commands:   s.commands(),
		Workspace:  d.workspace,
		WorkingDir: workingDir,
		Gated:      s.Start.Gated,
		Measure:    d.Config.Engine.Measure,
		Timeout:    s.Timeout,
		Retries:    s.Retries,
		Debug:      d.debugging(),
		Windows:    d.onWindows(),
	}
	s.container.Command = sc.Command()
	s.mount(corev1.VolumeMount{Name: scriptsVolume, MountPath: dir, ReadOnly: true})
	return sc.File()
}

func setArguments(s *step) error {
	for i, argument := range s.source.Command {
		if err := checkArgument(0, argument); err != nil {
			return s.errorf("command", "entry %d of command %v", i+1, err)
		}
		s.container.Args = append(s.container.Args, escape(argument))
	}
	return nil
}

// setReadiness has the kubelet probe the service. The probe never gives up, as
// that would kill the service: the runner keeps the time, from the step's turn.
func setReadiness(d *draft, s *step, workingDir string) {
	ready := s.source.Ready
	if ready == nil || !s.Detached {
		return
	}
	probe := &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: int32(seconds(d.lifetime()))} //nolint:gosec // At most a year.
	if ready.Port == 0 {
		// A slow check gets its time, and one that hangs because it came too early still leaves time for another.
		probe.TimeoutSeconds = max(probe.TimeoutSeconds, int32(seconds(min(ready.Timeout/2, d.lifetime())))) //nolint:gosec // At most a year.
	}
	switch {
	case ready.HTTP != nil:
		probe.HTTPGet = &corev1.HTTPGetAction{Port: intstr.FromInt32(ready.HTTP.Port), Path: ready.HTTP.Path}
	case ready.Command == "":
		probe.TCPSocket = &corev1.TCPSocketAction{Port: intstr.FromInt32(ready.Port)}
	case d.onWindows():
		probe.Exec = &corev1.ExecAction{Command: []string{"powershell", "-noprofile", "-noninteractive", "-command", escape(ready.Command)}}
	default:
		command := onlyIf(workingDir != "", script.Enter(workingDir)) + ready.Command
		probe.Exec = &corev1.ExecAction{Command: []string{"/bin/sh", "-c", escape(command)}}
	}
	s.container.StartupProbe, s.ReadyWithin = probe, ready.Timeout
}

// watchKills lets the runner see that a service with no launcher has lost a process for lack of memory.
// A privileged one gets no such probe, which would run a shell there in an environment of the pipeline's.
// It follows the policy's patch, whose own probe would merge with this one.
func watchKills(d *draft) error {
	for i, s := range d.steps {
		container := &d.pod.Spec.Containers[i]
		if d.Config.Engine.Measure && s.Detached && !s.hasScript() && !d.onWindows() && !plan.IsPrivileged(*container) && container.ReadinessProbe == nil {
			container.ReadinessProbe = &corev1.Probe{
				ProbeHandler:   corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: script.KillWatch()}},
				TimeoutSeconds: int32(seconds(d.lifetime())), //nolint:gosec // At most a year.
				// The kubelet also tries it whenever it looks at the pod. In an image with no shell, each try costs an event.
				PeriodSeconds: 60,
			}
		}
	}
	return nil
}
