//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

const eatMemory = "dd if=/dev/zero of=/dev/null bs=100M count=1"

func TestAStepThatRunsOutOfMemoryFailsWithItsFiguresAndFailureStepsFollow(t *testing.T) {
	harness.Repeat(t, harness.InLateMode, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon()
	script := h.Build(`
steps:
- name: hungry
  image: alpine
  commands: [` + eatMemory + `]
  resources: {requests: {memory: 20MiB}, limits: {memory: 32MiB}}
- {name: deploy, image: alpine, commands: [echo deployed]}
- {name: notify, image: alpine, commands: [echo notified], when: {status: [failure]}}
`)
	plugin := h.Build(`
steps:
- name: hungry
  image: alpine
  command: [dd, if=/dev/zero, of=/dev/null, bs=100M, count=1]
  resources: {limits: {memory: 32MiB}}
`)

	expectFailure(t, h, script, "failure", "hungry", "ran out of memory", "limit of 32MiB, which the step itself sets", "limits: {memory: 64MiB}")
	h.ExpectSteps(script, "hungry: failure", "deploy: skipped", "notify: success")
	expectFailure(t, h, plugin, "failure", "hungry", "ran out of memory", "limit of 32MiB")
	h.Until("both to be counted", func() bool { return daemon.Metric("drone_runner_stages_total", `reason="out_of_memory"`) == 2 })
}

func TestPastingTheCureOfAKillGetsA600MiBJobThroughInTwoRounds(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	h.Daemon(withoutHistory)
	const job = "steps:\n- name: job\n  image: alpine\n  commands: [dd if=/dev/zero of=/dev/null bs=600M count=1]\n"
	resources := "  resources: {limits: {memory: 200MiB}}"
	for _, limit := range []string{"200MiB", "400MiB"} {
		build := h.Build(job + resources)
		expectFailure(t, h, build, "failure", "job", "out of memory at its limit of "+limit, "It needs more than that.")
		notes := withoutWaits(build.Log("job"))
		if lines := strings.Count(notes, "\n"); lines != 4 {
			t.Errorf("want the pod's size, the cause, the cure and its YAML, got:\n%s", notes)
		}
		resources = yamlAfter(t, notes, "with:")
	}

	build := h.Build(job + resources)

	h.Expect(build, "success")
	h.Lacks(harness.Notes(build.Log("job")), "arning:", "little memory", "much memory")
}

func TestAKillAtAnOperatorsLimitNamesItAndProposesNothingBeyondIt(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_POLICY_FILE=" + h.WriteFile("policy.yml", "name: small\nresources: {limit: {memory: 40MiB}}\n"))
	const job = "steps:\n- name: job\n  image: alpine\n  commands: [" + eatMemory + "]\n"
	below := h.Build(job + "  resources: {limits: {memory: 32MiB}}")
	at := h.Build(job)

	expectFailure(t, h, below, "failure", "job", `the most that the policy "small" allows`, "limits: {memory: 40MiB}")
	expectFailure(t, h, at, "failure", "job", `limit of 40MiB, which the policy "small" sets`, "Ask the runner's operator")
	h.Lacks(at.Stage().Error, "resources:")
}

// Under cgroup v2 the kernel kills all of a container's processes together, and under v1 only one.
func TestAKillForMemoryThatAPipeHidesFailsTheStepOnAnyNode(t *testing.T) {
	t.Parallel()
	for _, measure := range []string{"true", "false"} {
		t.Run("measure="+measure, func(t *testing.T) {
			harness.Repeat(t, harness.OnCgroupV2)
			t.Parallel()
			h := harness.New(t)
			h.Daemon("DRONE_ENGINE_MEASURE=" + measure)
			const hidden, limit = `"` + eatMemory + ` | cat"`, "resources: {limits: {memory: 32MiB}}"
			build := h.Build(`
steps:
- {name: plugin, image: alpine, command: [sh, -c, ` + hidden + `], failure: ignore, ` + limit + `}
- {name: midway, image: alpine, commands: [` + hidden + `, echo uploaded], failure: ignore, ` + limit + `}
- {name: last, image: alpine, commands: [` + hidden + `], retries: 1, ` + limit + `}
- {name: deploy, image: alpine, commands: [echo deployed]}
`)

			expectFailure(t, h, build, "failure", "last", "out of memory", "limit of 32MiB", "limits: {memory: 64MiB}")
			h.ExpectSteps(build, "plugin: failure", "midway: failure", "last: failure", "deploy: skipped")
			h.Contains(harness.Notes(build.Log("plugin")), "out of memory")
			h.Contains(harness.Notes(build.Log("midway")), "out of memory")
			h.Contains(harness.Notes(build.Log("last")), "not tried again")
			h.Lacks(build.Log("midway"), "uploaded")
		})
	}
}

func TestAServiceThatDiesEarlyIsNamedInItsOwnLogAndInThatOfAStepThatFails(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	witness := h.Witness()
	release := witness.Hold("test")
	build := h.Build(`
services:
- {name: db, image: alpine, commands: [echo bad setting, exit 3]}
- name: cache
  image: alpine
  command: [dd, if=/dev/zero, of=/dev/null, bs=100M, count=1]
  resources: {limits: {memory: 32MiB}}
steps:
- {name: test, image: alpine, commands: ["` + witness.Command("test") + `", exit 1]}
`)
	witness.Wait("test")
	db := []string{`service "db" ended early, with exit code 3`}
	cache := []string{`service "cache" was killed`, "ran out of memory", "limit of 32MiB"}
	h.HasLines(build.Log("db"), "bad setting")
	h.Contains(harness.Notes(build.Log("db")), db...)
	h.Contains(harness.Notes(build.Log("cache")), cache...)

	release()

	h.Expect(build, "failure")
	h.Contains(harness.Notes(build.Log("test")), append(db, cache...)...)
}
