package compiler_test

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func withTree(t *testing.T, body string) compiler.Input {
	t.Helper()
	in := input(t, body)
	in.Tree = &plan.Tree{Size: 100 * quantity.MiB}
	return in
}

func TestAWorkingTreeChangesOnlyWhatTheCloneStepRuns(t *testing.T) {
	const body = "steps: [{name: a, image: alpine, commands: [ls], depends_on: [clone]}, {name: b, image: alpine}]\n"
	cloning, uploading := input(t, body), withTree(t, body)
	// Measuring would have the launcher run the clone.
	cloning.Config.Engine.Measure, uploading.Config.Engine.Measure = false, false
	cloned, local := compile(t, cloning), compile(t, uploading)
	receiver := &local.Pod.Spec.Containers[0]
	equal(t, "its input", []bool{receiver.Stdin, receiver.StdinOnce, local.Tree != nil}, []bool{true, true, true})
	mentions(t, receiver.Command, "tar -x", "$${repository")

	receiver.Command, receiver.Stdin, receiver.StdinOnce = nil, false, false
	equal(t, "the rest of the pod", local.Pod, cloned.Pod)
	equal(t, "steps", local.Steps, cloned.Steps)
}

func TestAWorkingTreeReplacesAPipelinesOwnCloneStep(t *testing.T) {
	p := compile(t, withTree(t, `clone: {disable: true}
steps:
- {name: clone, image: alpine/git, commands: [git clone somewhere .]}
- {name: test, image: alpine, commands: [ls], depends_on: [clone]}
`))
	test, _ := find(t, p, "test")
	equal(t, "steps", []any{len(p.Steps), p.Steps[0].Token, test.After}, []any{2, "", []int{1}})
}

func TestAWorkingTreeThatCannotArriveIsRefused(t *testing.T) {
	refused(t, withTree(t, "platform: {os: windows}\n"+oneStep), "--local needs a Linux pipeline")

	in := withTree(t, oneStep)
	in.Config.Resources.LimitStorage = 40 << 20
	refused(t, in, "take 100MiB", "limits on ephemeral storage is 80MiB")
	setControl(t, in, "workspace_volume", "{size: 1GiB}")
	compile(t, in)

	in = withTree(t, oneStep)
	setControl(t, in, "workspace_volume", "{size: 64MiB}")
	refused(t, in, "workspace_volume is 64MiB")

	in = withTree(t, oneStep)
	setPolicy(t, in, "patch: {spec: {volumes: [{name: workspace, emptyDir: {sizeLimit: 32Mi}}]}}\n")
	refused(t, in, "sizeLimit is 32MiB")
}
