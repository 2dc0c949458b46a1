//go:build e2e

package e2e

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func TestAPodThatPassesItsOwnDiskLimitIsToldWhichToRaise(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	const limited = "  resources: {requests: {ephemeral-storage: 5MiB}, limits: {ephemeral-storage: 10MiB}}\n"
	// A limit of the pipeline's own is no reason to run again.
	volume := h.Build("rerun: 2\nvolumes: [{name: cache, temp: {size_limit: 10MiB}}]\nsteps:" +
		obedientStep("dd if=/dev/zero of=/cache/file bs=1M count=30") + "  volumes: [{name: cache, path: /cache}]" + laterStep)
	workspace := h.Build("steps:" + obedientStep("dd if=/dev/zero of=file bs=1M count=30") + limited)
	// The second limit keeps the pod's total out of reach.
	container := h.Build("steps:" + obedientStep("dd if=/dev/zero of=/file bs=1M count=30") + limited +
		"- {name: roomy, image: alpine, commands: [echo too late], resources: {limits: {ephemeral-storage: 90MiB}}}")

	expectFailure(t, h, volume, "error", "work", "evicted", `exceeds the limit "10Mi"`, `volume "cache"`, "size_limit: 20MiB")
	h.ExpectSteps(volume, "work: error", "later: skipped")
	h.HasLines(volume.Log("work"), "working")
	expectPods(t, h, volume, 1)
	expectFailure(t, h, workspace, "error", "work", "total limit of containers 10Mi", `step "work"`, "the step itself sets", "limits: {ephemeral-storage: 20MiB}")
	expectFailure(t, h, container, "error", "work", `local ephemeral storage limit "10Mi"`, `step "work"`, "limits: {ephemeral-storage: 20MiB}")
}

// Kubernetes then calls the pod Succeeded, and gives no reason.
func TestALastStepThatExitsWith0OnItsEvictionHasNotPassed(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	h.DaemonAs(harness.OldRole(), "DRONE_RUNNER_LABELS=role:old")
	plugin := func(script string) string {
		return `
steps:
- name: work
  image: alpine
  command: [sh, -c, "trap 'exit 0' TERM; ` + script + `"]
  resources: {limits: {ephemeral-storage: 10MiB}}
`
	}
	const overflow, oldRole = "dd if=/dev/zero of=file bs=1M count=12; sleep 600 & wait", "node: {role: old}"
	evicted, oldEvicted := h.Build(plugin(overflow)), h.Build(oldRole+plugin(overflow))
	modest := h.Build(oldRole + plugin("true"))

	expectFailure(t, h, evicted, "error", "work", "evicted", "10Mi", "limits: {ephemeral-storage: 20MiB}")
	expectFailure(t, h, oldEvicted, "error", "work", "evicted", "ephemeral-storage")
	h.Expect(modest, "success")
}

// The cases share a node, so they run in turn. After an eviction the next pod waits until the node has recovered.
func TestANodeThatRunsOutOfMemoryOrDiskSaysWhatToReserve(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	node := h.FaultNode(harness.PressureNode)
	h.Daemon()

	// The kubelet looks every 10 s, and now and then catches the step in the moment before the kernel kills it.
	var atOnce *dronetest.Build
	for range 4 {
		atOnce = h.Build(node + "steps: [{name: work, image: alpine, commands: [dd if=/dev/zero of=/dev/null bs=1500M count=1]}]")
		if atOnce.Wait(); h.Pod(atOnce).Status.Reason != "Evicted" {
			break
		}
	}
	expectFailure(t, h, atOnce, "failure", "work", "no limit, and a request of 100MiB", "the node ran out", "requests: {memory: 1GiB}")

	// The kubelet evicts below 100 MiB of the node's 1024, and the kernel kills at none.
	slowly := h.Build(node + `
steps:
- name: work
  image: alpine
  commands: ["dd if=/dev/zero bs=950M count=1 | sleep 600"]
`)
	expectFailure(t, h, slowly, "error", "work", "evicted", "low on resource: memory", `step "work" used`, "100MiB from the runner's DRONE_RESOURCE_REQUEST_MEMORY", "requests: {memory: ")

	disk := h.Build(node + "steps:" + obedientStep("fallocate -l 880M file"))
	expectFailure(t, h, disk, "error", "work", "evicted", "low on resource: ephemeral-storage", "requested no disk", "requests: {ephemeral-storage: ")
	h.Lacks(disk.Stage().Error, "was using")
	h.HasLines(disk.Log("work"), "working")
}
