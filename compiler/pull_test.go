package compiler_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

func TestALatestImageIsPulledAgainByAsFewContainersAsWillDo(t *testing.T) {
	const digest = "@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	script := func(keys string) string { return "commands: [ls], image: " + keys }
	for name, c := range map[string]struct {
		steps      []string
		byOperator corev1.PullPolicy
		// want has each step's policy, and whether it waits at the gate.
		want string
	}{
		"an official image":        {steps: []string{script("golang"), script("golang:latest"), script("golang")}, want: "Always gated, IfNotPresent gated, IfNotPresent gated"},
		"a later official image":   {steps: []string{script("node:22"), script("golang"), script("golang")}, want: "IfNotPresent gated, Always gated, IfNotPresent gated"},
		"another, at each turn":    {steps: []string{script("team/ci"), script("team/ci"), "image: plugins/slack"}, want: "Always gated, Always, Always"},
		"plugins side by side":     {steps: []string{"image: team/tool", "image: team/tool, depends_on: [a]", "image: team/tool, depends_on: [a]"}, want: "Always, Always, IfNotPresent"},
		"a tag or a digest":        {steps: []string{script("team/ci:1"), script("team/ci:latest" + digest), script("team/ci" + digest)}, want: "IfNotPresent gated, IfNotPresent gated, IfNotPresent gated"},
		"plugins in a row":         {steps: []string{"image: alpine", "image: alpine", "image: alpine, when: {status: failure}"}, want: "Always, IfNotPresent, Always"},
		"a plugin beside a gate":   {steps: []string{"image: alpine", script("alpine") + ", depends_on: [clone]"}, want: "IfNotPresent, Always gated"},
		"one that a step pushes":   {steps: []string{script("golang"), "image: plugins/docker:21, settings: {repo: golang}", script("golang")}, want: "Always gated, IfNotPresent, Always"},
		"the step's own":           {steps: []string{script("team/ci, pull: IfNotPresent"), script("team/ci, pull: never"), script("node:22, pull: always")}, want: "IfNotPresent gated, Never gated, Always"},
		"the operator's default":   {steps: []string{script("golang"), script("team/ci"), script("golang, pull: always")}, byOperator: corev1.PullIfNotPresent, want: "IfNotPresent gated, IfNotPresent gated, Always"},
		"the operator's, for tags": {steps: []string{script("node:22")}, byOperator: corev1.PullAlways, want: "Always"},
	} {
		body := "steps:\n"
		for i, keys := range c.steps {
			body += "- {name: " + string(rune('a'+i)) + ", " + keys + "}\n"
		}
		in := input(t, body)
		in.Config.Images.Pull = config.PullPolicy(c.byOperator)
		p := compile(t, in)
		var got []string
		for i, s := range p.Steps {
			got = append(got, string(p.Pod.Spec.Containers[i].ImagePullPolicy)+map[bool]string{true: " gated"}[s.Start.Gated])
		}
		equal(t, name+": the clone step", got[0], "IfNotPresent")
		equal(t, name, strings.Join(got[1:], ", "), c.want)
	}
}
