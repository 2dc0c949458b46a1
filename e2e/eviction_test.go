//go:build e2e

package e2e

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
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
	// A step with no limit keeps the pod's total out of reach, and the first step's own limit still holds.
	container := h.Build("steps:" + obedientStep("dd if=/dev/zero of=/file bs=1M count=30") + limited +
		"- {name: roomy, image: alpine, commands: [echo too late]}")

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
	node := h.FaultNode(harness.PressureNode) + "rerun: 0\n"
	daemon := h.Daemon("DRONE_RESOURCE_LEARN=show")
	histories, _ := runStore(t, h, harness.FullRole())
	lastTooSmall := func() int64 {
		t.Helper()
		stored, err := histories.Read(t.Context(), history.KeyOf(testRepo, "", "", ""))
		if err != nil || stored == nil {
			t.Fatalf("the shortage has left no history: %v", err)
		}
		runs := stored.Steps[0].Runs
		return runs[len(runs)-1].TooSmall
	}

	atOnce := h.Build(node+"priority_class: "+harness.NeverEvicted+`
steps: [{name: work, image: alpine, commands: [dd if=/dev/zero of=/dev/null bs=1500M count=1]}]`, dronetest.Trusted())
	expectFailure(t, h, atOnce, "failure", "work", "no limit, and a request of 100MiB", "the node ran out")
	awaitStages(h, daemon, 1)
	// The figure depends on the last sample before the kill. The cure is half as much again.
	killedAt := lastTooSmall()
	// The node has up to a MiB more than 1GiB, and the kernel charges a dying process beyond that.
	if killedAt < 160*quantity.MiB || killedAt > quantity.GiB+2*quantity.MiB {
		t.Errorf("a node of 1GiB is said to have killed the step at %s", quantity.FormatBytes(killedAt))
	}
	cure := "requests: {memory: " + quantity.FormatBytes(quantity.Memory.RoundUp(killedAt*3/2)) + "}"
	expectFailure(t, h, atOnce, "failure", "work", cure)
	if forget := h.Start("history", "forget", testRepo); forget.Wait() != 0 {
		t.Fatal(forget.Output())
	}

	// The kubelet evicts below 100 MiB of the node's 1024, and the kernel kills at none.
	// The step pauses below that, so it has been seen there even if the kubelet looks at once.
	slowly := h.Build(node + `
steps:
- name: work
  image: alpine
  commands: ["dd if=/dev/zero bs=850M count=1 | (head -c1 >/dev/null; sleep 3; dd if=/dev/zero bs=100M count=1 | sleep 600)"]
`)
	expectFailure(t, h, slowly, "error", "work", "evicted", "low on resource: memory", `step "work" used`, "100MiB from the runner's DRONE_RESOURCE_REQUEST_MEMORY", "requests: {memory: ")
	awaitStages(h, daemon, 2)
	next := explained(t, h, unsized)
	// What the step was seen to use would raise the figure too, so the run itself has to show the eviction.
	if at := lastTooSmall(); at < 800*quantity.MiB || next.Memory < at*3/2 || next.Storage > 100*quantity.MiB {
		t.Errorf("after an eviction at %s of memory, the next pod would reserve %+v", quantity.FormatBytes(at), next)
	}

	witness := h.Witness()
	fill := witness.Hold("disk")
	disk := h.Build(node + "steps:" + obedientStep("echo filling; "+witness.Command("disk")+"; fallocate -l 880M file"))
	disk.WaitLive("work", "filling") // the log of an evicted pod cannot be opened any more
	fill()
	expectFailure(t, h, disk, "error", "work", "evicted", "low on resource: ephemeral-storage", "requested no disk", "requests: {ephemeral-storage: ")
	h.Lacks(disk.Stage().Error, "was using")
	h.HasLines(disk.Log("work"), "filling")
	awaitStages(h, daemon, 3)
	// A pod that had no disk counts as too small at 512MiB, if the workspace was not seen to be larger.
	if got := explained(t, h, unsized).Storage; got < 768*quantity.MiB {
		t.Errorf("after an eviction for disk, the next pod would reserve %s of it", quantity.FormatBytes(got))
	}
}
