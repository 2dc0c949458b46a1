package compiler_test

import (
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// byImage has learned the memory, in MiB, of any step with an image.
type byImage map[string]int64

func (h byImage) Propose(q history.Query) history.Proposal {
	proposal := history.Proposal{Disk: sizing.Learned{Request: quantity.Amounts{Storage: quantity.GiB}, Builds: 1}}
	for _, step := range q.Steps {
		memory := h[step.Image]
		proposal.Steps = append(proposal.Steps, sizing.Learned{Request: quantity.Amounts{Memory: memory * quantity.MiB}, Builds: int(min(memory, 1))})
	}
	return proposal
}

func TestWhatStandsInForARequest(t *testing.T) {
	const steps = `
services: [{name: db, image: "postgres:17"}]
steps:
- {name: known, image: "golang:1.26", commands: [go test]}
- {name: plugin, image: plugins/slack}
- {name: new, image: "node:24", commands: [npm test]}
- {name: written, image: golang, commands: [go vet], resources: {requests: {memory: 50MiB}}}
`
	const defaults = "defaults: [{image: [\"node:*\", \"golang:*\"], request: {memory: 70MiB}}]"
	learned, usual := []int64{10, 20, 30, 40, 70, 50, 1024}, []int64{4, 4, 70, 4, 70, 50, 0}
	for name, c := range map[string]struct {
		runner           sizing.Learn
		pipeline, policy string
		unlearned        bool
		// want is the memory of the clone step and of each step, and the pod's disk.
		want []int64
	}{
		"the runner shows":             {runner: sizing.Show, want: usual},
		"the runner applies":           {runner: sizing.Apply, want: learned},
		"the pipeline over the runner": {runner: sizing.Off, pipeline: "apply", want: learned},
		"the policy over the pipeline": {runner: sizing.Apply, pipeline: "apply", policy: "off", want: usual},
		"after a fallback":             {runner: sizing.Apply, unlearned: true, want: []int64{4, 4, 4, 4, 4, 50, 0}},
	} {
		in := input(t, "resources: {learn: '"+c.pipeline+"'}"+steps)
		setPolicy(t, in, "resources: {learn: '"+c.policy+"', "+defaults+"}")
		in.Config.Resources.Learn, in.Unlearned = c.runner, c.unlearned
		in.History = byImage{"drone/git": 10, "postgres": 20, "golang": 30, "plugins/slack": 40}
		sizes := compile(t, in).Sizes
		var got []int64
		for _, step := range sizes.Steps {
			got = append(got, step.Base.Memory/quantity.MiB)
		}
		equal(t, name, append(got, sizes.Total.Storage/quantity.MiB), c.want)
	}
}

func TestAFirstBuildGetsAGuessUnlessSomebodyWritesASize(t *testing.T) {
	const steps = `
services:
- {name: db, image: postgres}
- {name: app, image: node, commands: [npm start]}
steps:
- {name: test, image: golang, commands: [go test]}
- {name: docker, image: plugins/docker}
- {name: kaniko, image: plugins/kaniko}
- {name: notify, image: curl, commands: [curl chat], when: {status: [failure]}}
`
	for name, c := range map[string]struct {
		runner           config.Resources
		pipeline, policy string
		// want is the memory of the clone step and of each step, and then of the pod.
		want []int64
	}{
		"no settings":          {want: []int64{64, 128, 256, 512, 512, 512, 128, 896}},
		"the runner's minimum": {runner: config.Resources{MinMemory: 4 << 20}, want: []int64{15, 15, 14, 14, 14, 14, 14, 100}},
		"a policy's minimum":   {policy: "resources: {min_request: {memory: 200MiB}}", want: []int64{200, 200, 200, 200, 200, 200, 200, 1400}},
		"a minimum of CPU":     {policy: "resources: {min_request: {cpu: 200}}", want: []int64{64, 128, 256, 512, 512, 512, 128, 896}},
		"the runner's total":   {runner: config.Resources{RequestMemory: 700 << 20}, want: []int64{100, 100, 100, 100, 100, 100, 100, 700}},
		"one that is a floor":  {runner: config.Resources{RequestMemory: 100 << 20}, want: []int64{64, 128, 256, 512, 512, 512, 128, 896}},
		"a policy's total":     {policy: "resources: {request: {memory: 560MiB}}", want: []int64{80, 80, 80, 80, 80, 80, 80, 560}},
		"the pipeline's total": {pipeline: "resources: {requests: {memory: 280MiB}}", want: []int64{40, 40, 40, 40, 40, 40, 40, 280}},
	} {
		in := input(t, c.pipeline+steps)
		setPolicy(t, in, c.policy)
		in.Config.Resources.MinMemory, in.Config.Resources.RequestMemory = c.runner.MinMemory, c.runner.RequestMemory
		sizes := compile(t, in).Sizes
		var got []int64
		for _, step := range sizes.Steps {
			got = append(got, step.Unscaled.Memory/quantity.MiB)
		}
		equal(t, name, append(got, sizes.Total.Memory/quantity.MiB), c.want)
	}
}

func TestACeilingCutsAGuessDown(t *testing.T) {
	in := input(t, oneStep)
	in.Ceiling.Memory = 300 * quantity.MiB
	equal(t, "the pod's memory", compile(t, in).Sizes.Total.Memory, in.Ceiling.Memory)
}

func TestAWorkspaceOnAClaimIsNotReservedOnTheNode(t *testing.T) {
	in := input(t, "resources: {learn: apply}\n"+oneStep)
	setPolicy(t, in, "workspace_volume: {size: 50GiB}")
	in.History = byImage{}
	equal(t, "the pod's disk", compile(t, in).Sizes.Total.Storage, 0)
}

func TestExplainNamesThePolicyThatLeavesAPipelineNoSay(t *testing.T) {
	in := input(t, `
steps:
- {name: a, image: alpine, commands: [work], resources: {requests: {memory: 500MiB}}}
- {name: b, image: alpine, commands: [work], resources: {requests: {memory: 500MiB}}}
`)
	setPolicy(t, in, "extends: base\n---\nname: base\nmatch: never\nresources: {reserve: sum, limit: {memory: 1GiB}}")
	text := compile(t, in).Sizes.Explain()
	for words, want := range map[string]bool{
		`Reserve is sum, which the policy "base" sets`: true, `limit of the policy "base"`: true, "reserve: peak": false, "runner limit": false,
	} {
		if strings.Contains(text, words) != want {
			t.Errorf("has %q: want %t, in\n%s", words, want, text)
		}
	}
}
