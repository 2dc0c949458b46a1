//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func TestFilesInMemoryCountForLaterStepsUntilTheyAreDeleted(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon()
	pipeline := fmt.Sprintf(`
volumes: [{name: fast, temp: {medium: memory}}]
steps:
- {name: plugin, image: alpine, volumes: [{name: fast, path: /fast}], command: [dd, if=/dev/zero, of=/fast/a, bs=1M, count=50]}
- {name: unpack, image: debian, volumes: [{name: fast, path: /fast}], commands: [dd if=/dev/zero of=/fast/b bs=1M count=60]}
- {name: between, image: lab/bash, commands: [dd if=/dev/zero of=/dev/shm/c bs=1M count=40]}
- {name: use, image: alpine, volumes: [{name: fast, path: /fast}], commands: [%q, rm /fast/* /dev/shm/c]}
- {name: after, image: alpine, commands: [%q]}
`, holding(150, "sleep 1"), holding(50, "sleep 1"))
	build := h.Build(pipeline, dronetest.Trusted())

	h.Expect(build, "success")
	for step, want := range map[string][2]float64{"unpack": {110, 50}, "between": {150, 110}, "use": {300, 150}} {
		got := figuresIn(t, harness.Notes(build.Log(step)), `Needed (\d+)MiB of memory .* (\d+)MiB of that memory is files`)
		expectWithin15Percent(t, "the memory of "+step, got[0], want[0])
		expectWithin15Percent(t, "the files of "+step, got[1], want[1])
	}
	expectWithin15Percent(t, "the memory after the files", figuresIn(t, harness.Notes(build.Log("after")), `Needed (\d+)MiB`)[0], 50)
	awaitStages(h, daemon, 1)
	expectMiB(t, "the next pod", explained(t, h, pipeline, "--repo-trusted").Memory, 450, 560)
}

// Looking up a name that does not exist fills the same cache as a walk through a tree, and needs no disk.
func TestTheKernelsMemoryForProcessesIsNeededAndItsCachesAreNot(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon(jsonLogs)
	const charged = `sleep 1; echo charged $(cat /sys/fs/cgroup/memory.current /sys/fs/cgroup/memory/memory.usage_in_bytes 2>/dev/null)`
	build := h.Build(fmt.Sprintf(`
steps:
- {name: processes, image: debian, commands: ['mkfifo never; for i in $(seq 400); do : <never & done', %[1]q]}
- name: lookups
  image: debian
  commands: ['long=$(printf %%0200d 0) i=0; while [ $((i += 1)) -lt 50000 ]; do [ ! -e $long$i ]; done', %[1]q]
  resources: {requests: {cpu: 300}}
`, charged))

	h.Expect(build, "success")
	for step, part := range map[string][2]float64{"processes": {0.85, 1.15}, "lookups": {0, 0.25}} {
		all := figuresIn(t, harness.Printed(build.Log(step)), `charged (\d+)`)[0]
		if needed := float64(awaitStepLine(t, h, daemon, build, step).Memory); all < 15<<20 || needed < all*part[0] || needed > all*part[1] {
			t.Errorf("the step %q needs %.1f of the %.1f MiB that it is charged", step, needed/(1<<20), all/(1<<20))
		}
	}
}

// A slow du stands in for some hundred thousand files, which would take the lab a minute to write.
func TestAWorkspaceThatTakesLongToCountTeachesItsDisk(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon(jsonLogs)
	const pipeline = `
steps:
- name: write
  image: debian
  commands:
  - rm /bin/du; printf '#!/bin/sh\nsleep 3; exec busybox du "$@"' >/bin/du; chmod +x /bin/du
  - dd if=/dev/zero of=big bs=1M count=100
`
	build := h.Build(pipeline)

	h.Expect(build, "success")
	awaitStages(h, daemon, 1)
	h.Contains(daemon.Output(), "counted the workspace in the background")
	expectMiB(t, "the next pod's disk", explained(t, h, pipeline).Storage, 150, 260)
}
