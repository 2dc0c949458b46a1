//go:build e2e

package e2e

import (
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// lostStep is a step named work that prints its attempt, and runs until its pod is taken in so many of them.
func lostStep(attempts int) string {
	return fmt.Sprintf(`
- name: work
  image: alpine
  commands: ["trap 'exit 0' TERM", "echo attempt $DRONE_STAGE_ATTEMPT", "if [ ${DRONE_STAGE_ATTEMPT} -le %d ]; then sleep 600 & wait; fi"]
`, attempts)
}

// awaitAttempt waits until lostStep runs in an attempt, while its name passes from one attempt's step to the next's.
func awaitAttempt(h *harness.Harness, build *dronetest.Build, attempt int) {
	h.Until(fmt.Sprintf("attempt %d of build %d", attempt, build.Number), func() bool {
		for _, line := range build.Live("work") {
			if line.Text == fmt.Sprint("attempt ", attempt) {
				return true
			}
		}
		return false
	})
}

func TestAStageWhosePodIsTakenAwayRunsAgainUnlessAStepRulesThatOut(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	keepGuessesSmall(h)
	daemon := h.Daemon()
	h.DaemonAs(harness.OldRole(), "DRONE_RUNNER_LABELS=role:old")
	witness := h.Witness()
	token := dronetest.Secret("token", "hunter2")
	deploy := func(name string) string {
		return fmt.Sprintf("- {name: deploy, image: alpine, environment: {TOKEN: {from_secret: token}}, commands: [%q]}\n", witness.Command(name))
	}
	const marks = `
- {name: mark, image: alpine, commands: ["test ! -e mark", touch mark, "echo marked in $DRONE_STAGE_ATTEMPT"]}`
	drained := h.Build("clone: {disable: false}\nsteps:"+marks+lostStep(1)+deploy("drained"), token)
	oldRole := h.Build("node: {role: old}\nsteps:"+lostStep(1)+deploy("old"), token)
	nowFails := h.Build(`rerun: 2
steps:
- {name: mark, image: alpine, commands: ["if [ $DRONE_STAGE_ATTEMPT = 2 ]; then echo it is broken now; exit 3; fi"]}` + lostStep(1))
	release := witness.Hold("begun")
	defer release()
	begun := h.Build("steps:\n"+deploy("begun"), token)

	for _, build := range []*dronetest.Build{drained, oldRole, nowFails} {
		awaitAttempt(h, build, 1)
	}
	witness.Wait("begun")
	h.Evict(h.Pod(drained))
	h.Evict(h.Pod(oldRole))
	h.Evict(h.Pod(begun))
	preempt(h, h.Pod(nowFails))
	h.MayRemain("pod/important")

	h.Expect(drained, "success")
	h.ExpectSteps(drained, "clone (attempt 1): success", "mark (attempt 1): success", "work (attempt 1): error", "deploy (attempt 1): skipped",
		"clone: success", "mark: success", "work: success", "deploy: success")
	h.Contains(drained.Step("work (attempt 1)").Error, "was drained", "as attempt 2 of 4")
	h.HasLines(drained.Log("work (attempt 1)"), "attempt 1")
	h.Contains(harness.Notes(drained.Log("clone")), "This is attempt 2 of 4", "was drained")
	h.HasLines(drained.Log("mark"), "marked in 2")
	h.Expect(oldRole, "success")

	h.Expect(nowFails, "failure")
	h.ExpectSteps(nowFails, "mark (attempt 1): success", "work (attempt 1): error", "mark: failure", "work: skipped")
	h.HasLines(nowFails.Log("mark"), "it is broken now")
	h.Contains(harness.Notes(nowFails.Log("mark")), "was preempted")

	expectFailure(t, h, begun, "error", "deploy", "was drained", `step "deploy" has a secret`)
	expectPods(t, h, begun, 1)
	witness.Expect(1, "drained", "old", "begun")
	if reruns, denied := daemon.Metric("drone_runner_stage_reruns_total"), daemon.Metric("drone_runner_stage_reruns_denied_total"); reruns != 2 || denied != 1 {
		t.Errorf("the metrics have %v reruns and %v that were denied, want 2 and 1", reruns, denied)
	}
}

func TestARerunSurvivesTheDeathOfItsRunner(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Setenv("DRONE_ENGINE_LEASE", "10s")
	first := h.Daemon()
	build := h.Build("rerun: 2\nsteps:" + lostStep(2))
	awaitAttempt(h, build, 1)

	// The first dies between two attempts, and the second with the pod.
	h.Before(dronetest.Detail, dronetest.Once(func(*dronetest.Call) { first.Kill() }))
	h.Evict(h.Pod(build))
	first.Wait()
	second := h.Daemon()
	awaitAttempt(h, build, 2)
	second.Kill()
	h.Evict(h.Pod(build))
	h.Daemon()

	h.Expect(build, "success")
	h.ExpectSteps(build, "work (attempt 1): error", "work (attempt 2): error", "work: success")
	h.HasLines(build.Log("work"), "attempt 3")
	h.Contains(harness.Notes(build.Log("work")), "This is attempt 3 of 3")
	expectPods(t, h, build, 3)
}

func TestExecRunsAStageAgain(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	exec := h.Exec("rerun: 1\nsteps:" + lostStep(1))
	exec.WaitOutput("[work] attempt 1")
	h.Until("the pod to be seen", func() bool { return len(h.Pods()) > 0 })
	h.Evict(h.Pods()[0])
	if code := exec.Wait(); code != 0 {
		t.Errorf("exec exited with %d", code)
	}
	h.Contains(exec.Stdout(), "was drained", "This is attempt 2 of 2", "[work] attempt 2", `stage "default": success`)
}

// Both cases are attempts of one stage, as each has to wait for the node to recover.
func TestAfterAnEvictionForMemoryOrDiskTheNewPodAsksForMore(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	node := h.FaultNode(harness.PressureNode)
	h.Daemon("DRONE_RESOURCE_MAX_REQUEST_MEMORY=300MiB", "DRONE_RESOURCE_MAX_REQUEST_EPHEMERAL_STORAGE=400MiB", "DRONE_RESOURCE_LEARN=off")
	build := h.Build(node + `rerun: 2
steps:
- name: work
  image: alpine
  commands:
  - if [ $DRONE_STAGE_ATTEMPT = 1 ]; then dd if=/dev/zero bs=950M count=1 | sleep 600; fi
  - if [ $DRONE_STAGE_ATTEMPT = 2 ]; then fallocate -l 880M file; sleep 600; fi
`)
	h.Until("the second eviction", func() bool { return len(build.Stage().Steps) == 3 })
	h.Expect(build, "success")
	h.Contains(build.Step("work (attempt 1)").Error, "low on resource: memory")
	h.Contains(build.Step("work (attempt 2)").Error, "low on resource: ephemeral-storage")
	h.Contains(harness.Notes(build.Log("work (attempt 2)")), "asks for 300MiB of memory, and the last asked for 100MiB")
	h.Contains(harness.Notes(build.Log("work")), "asks for 400MiB of disk")
	asked := h.Pod(build).Spec.Containers[0].Resources.Requests
	if memory, disk := asked[corev1.ResourceMemory], asked[corev1.ResourceEphemeralStorage]; memory.String() != "300Mi" || disk.String() != "400Mi" {
		t.Errorf("the last pod asked for %v", asked)
	}
}

// The kernel picks the victims here, so a service and one process behind a pipe take their turns on one node.
func TestAfterANodesKillTheStageRunsAgainUnaskedAndNotifiesNobody(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	node := h.FaultNode(harness.PressureNode)
	// A raised size that is beyond the node is cut down after the wait. A pod that could be resized might make way before the kill.
	h.Daemon("DRONE_RESOURCE_RESERVE_WAIT=1s", "DRONE_RESOURCE_RELEASE=false", "DRONE_POD_PRIORITY_CLASS="+harness.NeverEvicted)
	witness := h.Witness()
	const flood = "dd if=/dev/zero of=/dev/null bs=1500M count=1"
	inFirstAttempt := func(command string) string {
		return fmt.Sprintf("%q", "if [ $DRONE_STAGE_ATTEMPT = 1 ]; then "+command+"; fi")
	}
	notify := fmt.Sprintf("\n- {name: notify, image: alpine, commands: [%q], when: {status: [failure]}}", witness.Command("notify"))
	// Under cgroup v1, Kubernetes calls these steps OOMKilled too.
	release := sync.OnceFunc(witness.Hold("neighbour"))
	neighbour := h.Build(node + fmt.Sprintf(`steps:
- {name: plugin, image: alpine, command: [sh, -c, %[1]q], depends_on: [first], %[2]s}
- {name: script, image: alpine, commands: [%[1]q, exit 3], depends_on: [first], %[2]s}
- {name: first, image: alpine, commands: ["true"], %[2]s}
`, "echo up; "+witness.Command("neighbour"), "resources: {requests: {memory: 16MiB}}"))
	neighbour.WaitLive("plugin", "up")
	for _, body := range []string{
		"services:\n- {name: db, image: alpine, command: [sh, -c, " + inFirstAttempt(flood) + "]}\n" +
			"steps:\n- {name: work, image: alpine, commands: [" + inFirstAttempt("sleep 600") + "]}",
		"steps:\n- {name: work, image: alpine, failure: ignore, commands: [" + inFirstAttempt(flood+" | cat") + "]}",
	} {
		build := h.Build(node + body + notify)
		h.Until("the second attempt", func() bool { return len(build.Stage().Steps) > 3 })
		release() // the new pod may need the neighbour's room

		h.Expect(build, "success")
		h.Contains(build.Step("work (attempt 1)").Error, "was killed: the node ran out of memory", "as attempt 2 of 4")
		steps := build.Stage().Steps
		h.Contains(harness.Notes(build.Log(steps[len(steps)/2].Name)), "This is attempt 2 of 4", "raised for the rerun")
	}
	witness.Expect(0, "notify")
	h.Expect(neighbour, "failure")
	h.ExpectSteps(neighbour, "plugin: success", "script: failure", "first: success")
	h.Lacks(neighbour.Report(), "out of memory")
}
