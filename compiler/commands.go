package compiler

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// setCommands sets each container's command and working directory. The scripts' Secret is
// created last: no container starts until it can be mounted, and by then the other Secrets exist.
func setCommands(d *draft) error {
	var files []script.File
	hostVolumes := d.hostVolumes()
	for _, s := range d.steps {
		atTurn := setWorkingDir(d, s)
		if !d.onWindows() {
			precreateWorkspaceDirs(d, s, hostVolumes)
		}
		setReadiness(d, s, atTurn)
		if s.hasScript() {
			files = append(files, setScript(d, s, atTurn))
		} else if d.launchesClone(s) {
			files = append(files, cloneScript(d, s))
		} else if err := setArguments(d, s); err != nil {
			return err
		}
	}
	if len(files) == 0 && !slices.ContainsFunc(d.steps, d.wantsProbe) {
		return nil
	}
	if !d.onWindows() {
		files = append(files, script.Launcher())
	}
	if slices.ContainsFunc(d.steps, func(s *step) bool { return s.StaysOpen }) {
		files = append(files, script.Entrance()...)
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
		Tmate:      d.usesTmate(),
		Windows:    d.onWindows(),
	}
	if s.StaysOpen {
		sc.OpenUntil = d.shellsCloseAt()
	}
	for _, mount := range plan.MemoryMounts(&d.pod.Spec, &s.container) {
		sc.MemoryDirs = append(sc.MemoryDirs, path.Join("/", mount.MountPath))
	}
	s.container.Command = sc.Command()
	s.mount(corev1.VolumeMount{Name: scriptsVolume, MountPath: dir, ReadOnly: true})
	return sc.File()
}

// setArguments starts a step that has no script.
func setArguments(d *draft, s *step) (err error) {
	s.container.Args, err = s.arguments("command", s.source.Command)
	if err != nil || !s.isDirect {
		return err
	}
	s.container.Command, err = s.arguments("entrypoint", s.source.Entrypoint)
	if err == nil && (s.Start.Late || s.Timeout > 0) {
		divertProgram(d, s)
	}
	return err
}

func (s *step) arguments(key string, entries []string) (escaped []string, _ error) {
	for i, entry := range entries {
		if err := checkArgument(0, entry); err != nil {
			return nil, s.errorf(key, "entry %d of %s %v", i+1, key, err)
		}
		escaped = append(escaped, escape(entry))
	}
	return escaped, nil
}
