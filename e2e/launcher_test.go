//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// surroundings prints what a step's commands can see of the way they were started.
const surroundings = `
environment: {EMPTY: "", SPACED: " a  b "}
steps:
- name: prepare
  image: alpine
  commands: [rm -rf made, mkdir -m 777 made, touch made/fresh, sleep 1, date +%s > made/then]
- name: busybox
  image: alpine
  working_dir: made
  user: 1234
  group: 5678
  commands: &look
  - env | sort
  - pwd; ls; id; umask; echo "$# $-"
  - test "$DRONE_BUILD_FINISHED" -ge "$(cat then)"
  - grep -E '^Sig(Blk|Ign)' /proc/self/status
  - ls /proc/self/fd; readlink /proc/self/fd/0
  - echo out; echo err >&2; printf no-line-end
- name: signalled
  image: alpine
  commands: [kill -KILL $$$$]
- name: dash
  image: debian
  working_dir: made
  commands: *look
  when: {status: [success, failure]}
- name: file
  image: alpine
  commands: [grep -E '^DRONE_(BUILD|STAGE)_STATUS' /run/drone/env, exit 42]
  when: {status: [success, failure]}
`

// ofOneRun matches the variables that differ between any two runs.
var ofOneRun = regexp.MustCompile(`(?m)^(HOSTNAME|KUBERNETES_NODE|\w+_(CREATED|STARTED|FINISHED|NUMBER|LINK|SHA|AFTER|BEFORE|COMMIT|MACHINE|HOST|HOSTNAME))=.+$`)

func TestAStepSeesNoDifferenceBetweenTheGateAndLateBinding(t *testing.T) {
	h := newGateHarness(t)
	look := func(role harness.Role, mode string) (seen string) {
		daemon := h.DaemonAs(role, "DRONE_ENGINE_START="+mode)
		defer daemon.Stop()
		build := h.Build(surroundings)
		h.Expect(build, "failure")
		if gated := h.Container(h.Pod(build), "dash").Stdin; gated != (mode == "auto") {
			t.Errorf("under %s, whether the step has a gate is %t", mode, gated)
		}
		for _, step := range build.Stage().Steps {
			seen += fmt.Sprintf("\n%s: %s %d\n%s", step.Name, step.Status, step.ExitCode, harness.Printed(build.Log(step.Name)))
		}
		return ofOneRun.ReplaceAllString(seen, "$1")
	}

	late := look(harness.FullRole(), "late")

	h.HasLines(late,
		"busybox: success 0", "DRONE_BUILD_STATUS=success", "/drone/src/made", "fresh", "uid=1234 gid=5678 groups=5678", "/dev/null", "out", "err",
		"signalled: failure 137", "dash: success 0", "DRONE_BUILD_STATUS=failure", "DRONE_FAILED_STEPS=signalled",
		"file: failure 42", `DRONE_BUILD_STATUS="failure"`)
	for route, role := range map[string]harness.Role{"attach": harness.FullRole(), "annotation": harness.OldRole()} {
		if diff := cmp.Diff(late, look(role, "auto")); diff != "" {
			t.Errorf("what the steps saw (-late +%s):\n%s", route, diff)
		}
	}
}

func TestWhateverAStepDoesToItsShellItEndsWithItsOwnExitCode(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	const tidyUp = `['sleep 600 &', 'trap "" TERM', kill 0, echo tidy]`
	const awaitOrphan = `['pid=$(sleep 600 >/dev/null & echo $!)', kill $pid, 'while kill -0 $pid; do sleep 0.1; done', echo reaped]`
	cases := []struct {
		name, commands, line string
		code                 int
	}{
		{"exit", `[echo before, exit 0, exit 1]`, "before", 0},
		{"exec", `['exec sh -c "echo replaced; exit 4"', exit 1]`, "replaced", 4},
		{"trap", `['trap "echo trapped; exit 5" EXIT', "true"]`, "trapped", 5},
		{"closed", `[echo before, 'exec >/dev/null 2>&1 <&-', exit 6]`, "before", 6},
		{"background", `['sleep 600 &', 'setsid sleep 600 &', echo started]`, "started", 0},
		{"group", `['trap "echo stopping; exit 7" TERM', kill 0, sleep 600]`, "stopping", 7},
		{"tidy-busybox", tidyUp, "tidy", 0},
		{"tidy-dash", tidyUp, "tidy", 0},
		{"orphan-busybox", awaitOrphan, "reaped", 0},
		{"orphan-dash", awaitOrphan, "reaped", 0},
	}
	body := "steps:\n- {name: first, image: alpine, commands: ['true']}\n"
	for i, c := range cases {
		image := []string{"alpine", "debian"}[i%2]
		body += fmt.Sprintf("- {name: %s, image: %s, failure: ignore, depends_on: [first], commands: %s}\n", c.name, image, c.commands)
	}
	build := h.Build(body)

	h.Expect(build, "success")
	for _, c := range cases {
		h.HasLines(build.Log(c.name), c.line)
		if code := build.Step(c.name).ExitCode; code != c.code {
			t.Errorf("step %s exited with %d, want %d", c.name, code, c.code)
		}
	}
}

func TestOutputThatImitatesTheClosingLineEndsNoStep(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	build := h.Build(`
steps:
- name: first
  image: alpine
  commands: ["head -n 1 $0 | grep -oE '[0-9a-f]{16}' > token"]
- name: imitate
  image: alpine
  commands:
  - printf '\036drone:%s exit=0\n' "$(cat token)" 0123456789abcdef ""
  - set -x; env; ps; cat /proc/1/cmdline /proc/1/environ /run/drone/* /run/drone-scripts/steps/*; set +x
  - echo; echo the end; exit 3
`)

	h.Expect(build, "failure")
	log := build.Log("imitate")
	h.HasLines(log, "\x1edrone:0123456789abcdef exit=0", "the end")
	if code, marks := build.Step("imitate").ExitCode, strings.Count(log, "\x1e"); code != 3 || marks != 3 {
		t.Errorf("the exit code is %d and the log has %d lines like the closing one, want 3 and the step's own 3", code, marks)
	}
}

func TestStepsRunAsANonRootUserOnAReadOnlyRoot(t *testing.T) {
	harness.Repeat(t, harness.InLateMode, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon(jsonLogs, "DRONE_POLICY_FILE="+h.WriteFile("policy.yml",
		"name: default\nsecurity_context: {readOnlyRootFilesystem: true, runAsNonRoot: true, runAsUser: 1000, capabilities: {drop: [ALL]}}\n"))
	build := h.Build(`
steps:
- name: first
  image: lab/nonroot
  commands: [echo kept > artifact]
- name: second
  image: lab/nonroot
  pull: if-not-exists
  commands: [id -u, cat artifact, 'touch /tmp/file || echo read-only']
`)

	h.Expect(build, "success")
	h.HasLines(build.Log("second"), "1000", "kept", "read-only")
	h.Contains(harness.Notes(build.Log("second")), ".netrc")
	if awaitStepLine(t, h, daemon, build, "second").Memory <= 0 {
		t.Error("the step was not measured")
	}
}

func TestAStepThatWaitedForItsTurnIsNamedAsOutOfMemory(t *testing.T) {
	harness.Repeat(t, harness.InLateMode, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	build := h.Build(`
steps:
- {name: first, image: alpine, commands: ["true"]}
- name: greedy
  image: alpine
  commands: [dd if=/dev/zero of=/dev/null bs=100M count=1]
  resources: {limits: {memory: 32MiB}}
- name: notify
  image: alpine
  commands: [echo "$DRONE_FAILED_STEPS"]
  when: {status: [success, failure]}
`)

	h.Expect(build, "failure")
	h.ExpectSteps(build, "first: success", "greedy: failure", "notify: success")
	h.Contains(harness.Notes(build.Log("greedy")), "out of memory", "32MiB")
	h.HasLines(build.Log("notify"), "greedy")
}

func TestAnEvictedStepHearsSIGTERMAndHasNotPassedByExitingWith0(t *testing.T) {
	harness.Repeat(t, harness.InLateMode, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	witness := h.Witness()
	build := h.Build(fmt.Sprintf(`
rerun: 0
steps:
- {name: first, image: alpine, commands: ["true"]}
- {name: polite, image: alpine, commands: ['trap "%s; exit 0" TERM', 'sleep 600 & echo ready; wait']}
- {name: deploy, image: alpine, commands: [%q]}
`, witness.Command("trap"), witness.Command("deploy")))
	build.WaitLive("polite", "ready")

	if err := h.Core.Pods(h.Namespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: h.Pod(build).ObjectMeta}); err != nil {
		t.Fatal(err)
	}

	h.Expect(build, "error")
	h.ExpectSteps(build, "first: success", "polite: error", "deploy: skipped")
	h.Contains(build.Stage().Error, "evicted")
	witness.Wait("trap")
	witness.Expect(0, "deploy")
}

// If its container did too, the pod would show as having succeeded, with no word of the eviction.
func TestALastStepThatIsEvictedForItsDiskHasNotPassedByExitingWith0(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.DaemonAs(harness.OldRole())
	build := h.Build(`
steps:
- name: polite
  image: alpine
  commands: ['trap "exit 0" TERM', dd if=/dev/zero of=file bs=1M count=12, 'sleep 600 & wait']
  resources: {limits: {ephemeral-storage: 10MiB}}
`)

	h.Expect(build, "error")
	h.Contains(build.Stage().Error, "evicted", "exceeds the total limit of containers 10Mi")
}
