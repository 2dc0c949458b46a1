package compiler_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
)

func TestWhichStepsGetATimeoutAndRetries(t *testing.T) {
	const steps = `
services: [{name: db, image: postgres}]
steps:
- {name: silent, image: alpine, commands: [work]}
- {name: own, image: alpine, commands: [work], timeout: 1500ms, retries: 9}
- {name: none, image: alpine, commands: [work], timeout: 0}
- {name: plugin, image: plugins/s3, timeout: 100h}
`
	for name, c := range map[string]struct {
		header, policy string
		edit           func(compiler.Input)
		want, warning  string
	}{
		"no policy": {want: "own 2s 5, plugin 31m0s 0", warning: "lowered to 5"},
		"a default": {policy: "step_timeout: 10m", want: "silent 10m0s 0 default, own 2s 5, plugin 31m0s 0"},
		"retries off": {
			edit: func(in compiler.Input) { in.Config.Engine.MaxRetries = 0 }, want: "own 2s 0, plugin 31m0s 0", warning: "DRONE_ENGINE_MAX_RETRIES",
		},
		"Windows": {header: "platform: {os: windows}", want: "own 2s 0, plugin 31m0s 0", warning: "no effect on Windows"},
		"debugging": {
			policy: "step_timeout: 10m", edit: func(in compiler.Input) { in.Config.Tmate.Host, in.Build.Debug = "tmate.example.com", true }, warning: "debug build",
		},
	} {
		in := input(t, c.header+steps)
		setPolicy(t, in, c.policy)
		if c.edit != nil {
			c.edit(in)
		}
		p := compile(t, in)
		var got []string
		for _, s := range p.Steps {
			if s.Timeout > 0 || s.Retries > 0 {
				got = append(got, fmt.Sprintf("%s %s %d", s.Name, s.Timeout, s.Retries)+map[bool]string{true: " default"}[s.TimeoutIsDefault])
			}
		}
		own, _ := find(t, p, "own")
		equal(t, name, strings.Join(got, ", "), c.want)
		mentions(t, own.Warnings, c.warning)
	}
}

func TestAStepWithATimeoutNeverHasThePlaceholdersSpelling(t *testing.T) {
	in := input(t, "clone: {disable: true}\nsteps: [{name: idle, image: 'drone/placeholder:1', timeout: 5s}]")
	step, container := find(t, compile(t, in), "idle")
	if step.Start.Waits() || container.Image != step.Image || step.Image == in.Config.Images.Placeholder {
		t.Errorf("the step is %+v, with the image %s", step, container.Image)
	}
}
