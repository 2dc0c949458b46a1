package compiler_test

import (
	"fmt"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
)

func TestTwoServicesThatRunTogetherCannotBeCheckedOnOnePort(t *testing.T) {
	const port = "ready: {port: 5432}"
	for _, c := range []struct {
		first, second   string
		inBuild, inLint bool
	}{
		{port, port, true, true},
		{port, "ready: {http: {port: 5432}}", true, true},
		{port, "ready: {port: 5433}", false, false},
		{"ready: {command: ls}", "ready: {command: ls}", false, false},
		{port, port + ", when: {event: tag}", false, true},
		{port + ", when: {event: tag}", port + ", when: {event: tag}", false, true},
		{port + ", when: {event: push}", port + ", when: {event: tag}", false, false},
		{port + ", when: {event: push}", port + ", when: {branch: main}", true, false},
		{port, port + ", when: {status: failure}", false, false},
	} {
		in := input(t, fmt.Sprintf("services: [{name: a, image: x, %s}]\nsteps: [{name: b, image: x, detach: true, %s}]", c.first, c.second))
		for anyBuild, want := range map[bool]bool{false: c.inBuild, true: c.inLint} {
			in.AnyBuild = anyBuild
			if want {
				refused(t, in, `.drone.yml:4: step "b": ready: "a" on line 3 has port 5432 too`, "another port")
			} else if _, err := compiler.Compile(in); err != nil {
				t.Errorf("%+v: %v", c, err)
			}
		}
	}
}
