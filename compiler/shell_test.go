package compiler_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

const debugged = `
environment: {DRONE_TMATE_HOST: elsewhere}
services: [{name: db, image: postgres, commands: [postgres]}]
steps:
- {name: test, image: alpine, commands: [ls], timeout: 1m, retries: 1}
- {name: lint, image: alpine, commands: [ls]}
- {name: publish, image: plugins/s3}`

func openSteps(p *plan.Plan) (names []string) {
	for _, step := range p.Steps {
		if step.StaysOpen {
			names = append(names, step.Name)
		}
	}
	return names
}

func scripts(p *plan.Plan) map[string][]byte { return p.Secrets[len(p.Secrets)-1].Object.Data }

func TestWhichBuildsHaveStepsThatStayOpen(t *testing.T) {
	withTmate := func(in *compiler.Input) { in.Build.Debug, in.Config.Tmate.Host = true, "tmate.example.com" }
	for name, c := range map[string]struct {
		edit        func(*compiler.Input)
		open, tmate bool
	}{
		"a push":               {edit: func(*compiler.Input) {}},
		"a debug build":        {edit: func(in *compiler.Input) { in.Build.Debug = true }, open: true},
		"exec --shell":         {edit: func(in *compiler.Input) { in.Shell = true }, open: true},
		"a tmate server":       {edit: withTmate, tmate: true},
		"tmate turned off":     {edit: func(in *compiler.Input) { withTmate(in); in.Config.Tmate.Enabled = false }, open: true},
		"--shell beside tmate": {edit: func(in *compiler.Input) { withTmate(in); in.Shell = true }, open: true},
	} {
		t.Run(name, func(t *testing.T) {
			in := input(t, debugged)
			c.edit(&in)
			p := compile(t, in)
			var want []string
			if c.open {
				want = []string{"test", "lint"}
			}
			equal(t, "steps that stay open", openSteps(p), want)
			equal(t, "the pod has the entrance", scripts(p)[script.Entrance()[0].Key] != nil, c.open)
			equal(t, "the script has tmate", strings.Contains(string(scripts(p)["test.sh"]), "tmate"), c.tmate)
			equal(t, "the step keeps its timeout and retries", p.Steps[2].Timeout > 0 && p.Steps[2].Retries > 0, !c.tmate)
		})
	}
}

func TestAStepSavesItsVariablesWhereNoOtherCanRead(t *testing.T) {
	in := input(t, debugged)
	in.Build.Debug = true
	users := map[string][]string{}
	for _, container := range compile(t, in).Pod.Spec.Containers {
		for _, mount := range container.VolumeMounts {
			if mount.MountPath == script.ShellDir {
				users[mount.Name] = append(users[mount.Name], container.Name)
			}
		}
	}
	equal(t, "the users of each volume", users, map[string][]string{"shell-3": {"test"}, "shell-4": {"lint"}})
}

func TestAnOpenStepClosesBeforeItsStageTimesOut(t *testing.T) {
	for minutes, closesAfter := range map[int64]int64{1: 54, 60: 55 * 60, 600: 595 * 60} {
		in := input(t, debugged)
		in.Shell, in.Stage.Started, in.Repo.Timeout = true, 1_000_000, minutes
		mentions(t, []string{string(scripts(compile(t, in))["test.sh"])}, fmt.Sprintf("\n# %d\n", in.Stage.Started+closesAfter))
	}
}

func TestADebugBuildThatCanOpenNoShellSaysSo(t *testing.T) {
	for _, body := range []string{"steps: [{name: a, image: plugins/s3}]", "platform: {os: windows}\n" + oneStep} {
		in := input(t, body)
		in.Build.Debug = true
		mentions(t, compile(t, in).Warnings, "opens no shell")
	}
}
