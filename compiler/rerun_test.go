package compiler_test

import (
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

func TestWhoDecidesOnRerunsAndWhichStepsRuleThemOut(t *testing.T) {
	const steps = `
steps:
- {name: test, image: alpine, commands: [work]}
- {name: safe, image: alpine, commands: [work], rerun: true}
- {name: deploy, image: plugins/s3, rerun: false}
`
	for name, c := range map[string]struct {
		pipeline, policy, event string
		attempt, reruns         int
		once, variable, warning string
	}{
		"nobody":                        {},
		"the pipeline":                  {pipeline: "2", reruns: 2, once: "deploy", variable: "1"},
		"the policy":                    {policy: "1", reruns: 1, once: "deploy", variable: "1"},
		"the pipeline over the policy":  {pipeline: "false", policy: "2"},
		"the operator's bound":          {pipeline: "9", reruns: 3, once: "deploy", variable: "1", warning: "DRONE_ENGINE_MAX_RERUNS"},
		"the bound on a policy":         {policy: "9", reruns: 3, once: "deploy", variable: "1"},
		"the last attempt":              {pipeline: "2", attempt: 3, reruns: 2, variable: "3"},
		"the policy, in a promotion":    {policy: "2", event: "promote", reruns: 2, once: "test deploy", variable: "1"},
		"the policy, in a rollback":     {policy: "2", event: "rollback", reruns: 2, once: "test deploy", variable: "1"},
		"the policy, for a tag":         {policy: "2", event: "tag", reruns: 2, once: "test deploy", variable: "1"},
		"the pipeline, in a promotion":  {pipeline: "2", policy: "2", event: "promote", reruns: 2, once: "deploy", variable: "1"},
		"an unreadable wish, for a tag": {pipeline: "yes", policy: "2", event: "tag", reruns: 2, once: "test deploy", variable: "1", warning: "no effect"},
	} {
		in := input(t, "rerun: "+c.pipeline+steps)
		setPolicy(t, in, "rerun: "+c.policy)
		in.Build.Event, in.Attempt = c.event, c.attempt
		p := compile(t, in)
		var once []string
		for _, step := range p.Steps {
			if step.Once {
				once = append(once, step.Name)
			}
		}
		equal(t, name+": reruns", p.Reruns, c.reruns)
		equal(t, name+": steps", strings.Join(once, " "), c.once)
		equal(t, name+": variable", environment(t, p, "test")[plan.EnvAttempt], c.variable)
		equal(t, name+": a warning", len(p.Warnings) > 0, c.warning != "")
		mentions(t, p.Warnings, c.warning)
	}
}

func TestAStepThatMustNotRunTwiceNeverStartsWithItsPod(t *testing.T) {
	const steps = `
clone: {disable: true}
steps:
- {name: script, image: alpine, commands: [work], rerun: false}
- {name: plugin, image: plugins/s3, rerun: false}
- {name: other, image: alpine, commands: [work]}
- {name: last, image: alpine, commands: [work], depends_on: [other]}
`
	for header, want := range map[string][]bool{"rerun: 1": {true, true, false, true}, "": {false, false, false, true}} {
		var waits []bool
		for _, step := range compile(t, input(t, header+steps)).Steps {
			waits = append(waits, step.Start.Waits())
		}
		equal(t, header, waits, want)
	}
}

func TestAfterAnEvictionAPodAsksForMoreWithinTheBounds(t *testing.T) {
	const mib = quantity.MiB
	const steps = `
clone: {disable: true}
steps:
- {name: silent, image: alpine, commands: [work]}
- {name: written, image: alpine, commands: [work], resources: {requests: {memory: 200MiB}}}
- {name: limited, image: alpine, commands: [work], resources: {requests: {memory: 100MiB}, limits: {memory: 500MiB}}}
`
	all := sizing.TooSmall{Steps: map[string]int64{"silent": 400 * mib, "written": 400 * mib, "limited": 400 * mib}}
	for name, c := range map[string]struct {
		tooSmall sizing.TooSmall
		policy   string
		// want is the memory of each step under sum, and the pod's memory and disk.
		want []int64
	}{
		"no eviction":          {want: []int64{4, 200, 100, 304, 0}},
		"steps":                {tooSmall: all, want: []int64{600, 600, 500, 1700, 0}},
		"steps, at their peak": {tooSmall: all, policy: "reserve: peak", want: []int64{600, 600, 500, 600, 0}},
		"with learning off":    {tooSmall: all, policy: "learn: off", want: []int64{600, 600, 500, 1700, 0}},
		"the maximum":          {tooSmall: all, policy: "max_request: {memory: 450MiB}", want: []int64{450, 450, 450, 1350, 0}},
		"the pod's memory":     {tooSmall: sizing.TooSmall{Pod: quantity.Amounts{Memory: 304 * mib}}, want: []int64{156, 200, 100, 456, 0}},
		"the disk":             {tooSmall: sizing.TooSmall{Pod: quantity.Amounts{Storage: 512 * mib}}, want: []int64{4, 200, 100, 304, 768}},
		"the most disk":        {tooSmall: sizing.TooSmall{Pod: quantity.Amounts{Storage: 512 * mib}}, policy: "max_request: {ephemeral-storage: 100MiB}", want: []int64{4, 200, 100, 304, 300}},
	} {
		in := input(t, steps)
		setPolicy(t, in, "resources: {"+c.policy+"}")
		in.TooSmall = c.tooSmall
		sizes := compile(t, in).Sizes
		var got []int64
		for _, step := range sizes.Steps {
			got = append(got, step.Unscaled.Memory/mib)
		}
		equal(t, name, append(got, sizes.Total.Memory/mib, sizes.Total.Storage/mib), c.want)
	}
}
