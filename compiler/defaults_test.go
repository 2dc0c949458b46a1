package compiler_test

import (
	"strings"
	"testing"
)

func TestServiceLinksAreOffUntilAPolicyTurnsThemOn(t *testing.T) {
	in := input(t, oneStep)
	equal(t, "by default", compile(t, in).Pod.Spec.EnableServiceLinks, new(false))
	setPolicy(t, in, "patch: {spec: {enableServiceLinks: true}}")
	equal(t, "patched", compile(t, in).Pod.Spec.EnableServiceLinks, new(true))
}

func TestADebugBuildWithNoTmateHostSaysSoAndRunsAsAnyOther(t *testing.T) {
	in := input(t, "environment: {DRONE_TMATE_HOST: elsewhere}\nsteps: [{name: test, image: alpine, commands: [ls], timeout: 1m}]")
	in.Build.Debug = true
	p := compile(t, in)
	equal(t, "init containers", p.Pod.Spec.InitContainers, nil)
	equal(t, "the script has tmate", strings.Contains(string(p.Secrets[1].Object.Data["test.sh"]), "tmate"), false)
	equal(t, "timeout", p.Steps[1].Timeout.String(), "1m0s")
	equal(t, "warnings", len(p.Warnings), 1)
	mentions(t, p.Warnings, "opens no shell", "DRONE_TMATE_HOST")
}
