package compiler_test

import "testing"

func TestServiceLinksAreOffUntilAPolicyTurnsThemOn(t *testing.T) {
	in := input(t, oneStep)
	equal(t, "by default", compile(t, in).Pod.Spec.EnableServiceLinks, new(false))
	setPolicy(t, in, "patch: {spec: {enableServiceLinks: true}}")
	equal(t, "patched", compile(t, in).Pod.Spec.EnableServiceLinks, new(true))
}
