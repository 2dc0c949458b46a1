//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// stubborn hears SIGTERM and carries on, as does its child, which has a session of its own and keeps a file growing.
func stubborn(file string) string {
	return fmt.Sprintf(`trap "echo heard" TERM; setsid sh -c "trap : TERM; while :; do echo >>%s; sleep 0.2; done" & echo began; while :; do sleep 1 || :; done`, file)
}

func expectTimedOut(t *testing.T, h *harness.Harness, build *dronetest.Build, name, words string) {
	t.Helper()
	step := build.Step(name)
	if step.Status != "failure" || step.ExitCode != 124 {
		t.Errorf("step %s ended as %s with %d, want failure with 124", name, step.Status, step.ExitCode)
	}
	h.Contains(step.Error, "timed out", words)
	h.Contains(harness.Notes(build.Log(name)), "timed out", words)
	h.Lacks(harness.Notes(build.Log(name)), "gap", "out of memory")
}

func expectTryCounts(t *testing.T, daemon *harness.Daemon, timeouts, retries, flaky float64) {
	t.Helper()
	for name, want := range map[string]float64{"step_timeouts_total": timeouts, "step_retries_total": retries, "steps_flaky_total": flaky} {
		if got := daemon.Metric("drone_runner_" + name); got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
}

func TestATimeoutStopsAllOfAStepsProcessesAndNoOtherStep(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	keepGuessesSmall(h)
	daemon, witness := h.DaemonAs(harness.OldRole()), h.Witness()
	release := witness.Hold("beside")
	build := h.Build(fmt.Sprintf(`
steps:
- {name: first, image: alpine, commands: [echo first]}
- {name: script, image: alpine, commands: ['%s'], timeout: 5s, depends_on: [first]}
- {name: plugin, image: alpine, command: [sh, -c, '%s'], timeout: 5s, depends_on: [first]}
- {name: no-shell, image: 'drone/placeholder:1', timeout: 3s, failure: ignore}
- {name: beside, image: alpine, commands: ['%s'], timeout: 60}
- name: notify
  image: alpine
  commands: [cat a b >before, sleep 1, cat a b | cmp - before, 'echo "$DRONE_STAGE_STATUS"']
  when: {status: [failure]}
  depends_on: [script, plugin, no-shell]
`, stubborn("a"), stubborn("b"), witness.Command("beside")))

	build.WaitStep("notify", "success")
	release()

	h.Expect(build, "failure")
	h.ExpectSteps(build, "first: success", "script: failure", "plugin: failure", "no-shell: failure", "beside: success", "notify: success")
	for _, name := range []string{"script", "plugin"} {
		expectTimedOut(t, h, build, name, "its timeout of 5s")
		h.HasLines(build.Log(name), "began", "heard")
	}
	expectTimedOut(t, h, build, "no-shell", "its timeout of 3s")
	h.HasLines(build.Log("notify"), "failure")
	h.Contains(harness.Notes(build.Log("first")), `step "beside"`, "write a time with its unit")
	expectTryCounts(t, daemon, 3, 0, 0)
}

func TestATimeoutHoldsAcrossATakeover(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	doomed := h.Daemon(shortLease)
	build := h.Build(fmt.Sprintf(`
steps:
- {name: script, image: alpine, commands: ['[ $DRONE_STEP_TRY = 2 ] || exit 3', '%s'], timeout: 20s, retries: 1}
- {name: plugin, image: alpine, command: [sh, -c, '%s'], timeout: 25s}
- {name: notify, image: lab/plugin, when: {status: [failure]}, depends_on: [script, plugin]}
`, stubborn("a"), stubborn("b")))
	build.WaitLive("plugin", "began")
	doomed.Kill()

	successor := h.Daemon()

	h.Expect(build, "failure")
	h.ExpectSteps(build, "script: failure", "plugin: failure", "notify: success")
	expectTimedOut(t, h, build, "script", "its timeout of 20s")
	expectTimedOut(t, h, build, "plugin", "its timeout of 25s")
	h.HasLines(build.Log("script"), "[runner] try 1 of 2 failed with exit code 3. Try 2 follows.", "began", "heard")
	h.HasLines(build.Log("plugin"), "began", "heard")
	for _, status := range h.Pod(build).Status.ContainerStatuses {
		if end := status.LastTerminationState.Terminated; status.Name == "plugin" && end != nil && end.FinishedAt.Sub(end.StartedAt.Time) < 25*time.Second {
			t.Errorf("the plugin ran only from %s to %s", end.StartedAt, end.FinishedAt)
		}
	}
	expectTakeovers(t, 1, successor)
	expectTryCounts(t, successor, 2, 1, 0)
}

// flaky fails, then hangs, then passes. Each try but the last leaves a process that ignores SIGTERM, which the next must not find.
const flaky = `
  - echo "try $DRONE_STEP_TRY"; cd "$DRONE_WORKSPACE"; mkdir -p "$DRONE_STEP_NAME"; cd "$DRONE_STEP_NAME"
  - if [ -e pid ] && grep -qs '^State:.[^Z]' "/proc/$(cat pid)/status"; then echo survivor; fi
  - setsid sh -c 'trap "" TERM; while :; do sleep 1; done' & echo $! >pid; sleep 1
  - case $DRONE_STEP_TRY in 1) exit 3 ;; 2) sleep 600 ;; esac`

func expectFlaky(h *harness.Harness, build *dronetest.Build, name string) {
	h.HasLines(build.Log(name),
		"try 1", "[runner] try 1 of 4 failed with exit code 3. Try 2 follows.",
		"try 2", "[runner] try 2 of 4 was stopped at the step's timeout of 10s. Try 3 follows.",
		"try 3", "[runner] this step passed only on try 3 of 4.")
	h.Lacks(harness.Printed(build.Log(name)), "survivor", "try 4")
}

func TestRetriesFollowAFailureAndATimeoutInEveryShell(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	policy := h.WriteFile("policy.yml", `
name: default
patch:
  spec:
    containers:
    - {name: dash, securityContext: {readOnlyRootFilesystem: true}}
    - {name: sudo, securityContext: {capabilities: {drop: [KILL]}}}
`)
	daemon := h.DaemonAs(harness.OldRole(), "DRONE_POLICY_FILE="+policy)
	steps := "steps:\n- {name: first, image: alpine, commands: [chmod 777 .]}\n"
	for _, step := range []string{"busybox\n  image: alpine", "dash\n  image: debian\n  user: 1234", "bash\n  image: lab/bash\n  pull: if-not-exists"} {
		steps += "- name: " + step + "\n  retries: 3\n  timeout: 10s\n  depends_on: [first]\n  commands:" + flaky + "\n"
	}
	build := h.Build(steps + `
- {name: plugin, image: lab/plugin, retries: 2}
- {name: sudo, image: alpine, retries: 2, failure: ignore, commands: ['su nobody -c "sleep 600 &"', exit 3]}
`)

	h.Expect(build, "success")
	for _, name := range []string{"busybox", "dash", "bash"} {
		expectFlaky(h, build, name)
	}
	h.Contains(harness.Notes(build.Log("first")), `step "plugin"`, "rerun: 2")
	h.Contains(harness.Notes(build.Log("sudo")), "try 1 of 3 failed with exit code 3. It is not tried again, as it has left a process")
	h.Contains(daemon.Output(), "retries=2")
	expectTryCounts(t, daemon, 0, 6, 3)
}

func TestAPolicysTimeoutSparesServicesAlsoWhereProcessesAreShared(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_POLICY_FILE=" + h.WriteFile("policy.yml", "name: default\nstep_timeout: 10s\npatch: {spec: {shareProcessNamespace: true}}"))
	build := h.Build(`
services: [{name: web, image: lab/service}]
steps:
- name: flaky
  image: alpine
  retries: 3
  commands:` + flaky + `
  - wget -qO- http://web:8080
- {name: hung, image: alpine, commands: [sleep 600]}
`)

	h.Expect(build, "failure")
	h.ExpectSteps(build, "web: success", "flaky: success", "hung: failure")
	expectFlaky(h, build, "flaky")
	h.HasLines(build.Log("flaky"), "hello-from-service")
	expectTimedOut(t, h, build, "hung", "10s, which the runner's policy sets")
}

func TestNoTryFollowsAKillForMemory(t *testing.T) {
	harness.Repeat(t, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	build := h.Build(`
steps:
- name: hog
  image: alpine
  retries: 3
  resources: {limits: {memory: 32MiB}}
  commands: ['echo "try $DRONE_STEP_TRY"', '[ $DRONE_STEP_TRY != 1 ]', dd if=/dev/zero of=/dev/null bs=200M count=1]
`)

	h.Expect(build, "failure")
	h.Contains(build.Step("hog").Error, "ran out of memory")
	h.Contains(harness.Notes(build.Log("hog")), "try 2 of 4 failed with exit code 137. It is not tried again after a kill for memory")
	h.Lacks(harness.Printed(build.Log("hog")), "try 3")
}

func TestNoTryFollowsACancellation(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	witness := h.Witness()
	defer witness.Hold("test")()
	build := h.Build(strings.ReplaceAll("steps: [{name: test, image: alpine, retries: 3, commands: ['CALL']}]", "CALL", witness.Command("test")))
	witness.Wait("test")

	build.Cancel()

	h.Expect(build, "killed")
	h.WaitClean()
	witness.Expect(1, "test")
}
