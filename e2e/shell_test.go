//go:build e2e

package e2e

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// developer may enter a pod, and nothing else.
var developer = harness.Role{"pods/exec": {"get", "create"}}

// shellArguments waits for the command that a step's live log gives, and returns its arguments.
func shellArguments(build *dronetest.Build, step string) []string {
	line := build.WaitLive(step, "drone-runner-kube shell").Text
	return strings.Fields(regexp.MustCompile(`shell [-\w ]+`).FindString(line))
}

func TestADebugBuildsFailedStepCanBeEnteredAlsoAfterATakeover(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	first := h.Build(`
steps:
- name: Unit tests
  image: lab/nonroot
  environment: {TOKEN: {from_secret: token}}
  commands: [mkdir app, cd app, export MODE=fast, 'printf unfinished; exit 7']
- name: search
  image: debian
  commands: ['! grep -rs "opens-the-[d]oor" /dev/shm /drone /run/drone-scripts', cat app/note, exit 8]
  when: {status: failure}
`, dronetest.Secret("token", "opens-the-door"))
	first.Cancel()
	daemon, build := h.DaemonAs(harness.OldRole(), "DRONE_RUNNER_DRAIN_TIMEOUT=0"), first.Debug()
	arguments := shellArguments(build, "Unit tests")
	pod := arguments[len(arguments)-2]

	refused := h.InTerminal(harness.OldRole(), arguments...)
	exits(t, refused.Process, 1)
	h.Contains(refused.Output(), "get and create pods/exec in the namespace "+h.Namespace)
	mistyped := h.InTerminal(developer, "shell", "drone-gone", "unit-tests")
	exits(t, mistyped.Process, 1)
	h.Contains(mistyped.Output(), "has no pod drone-gone")
	h.Contains(h.Kubectl("exec", pod, "-c", "unit-tests", "--", "ls"), "app")

	// A signal gives the terminal back, and leaves the step open.
	ended := h.InTerminal(developer, arguments...)
	ended.WaitOutput("/drone/src/app $ ")
	ended.Signal(syscall.SIGTERM)
	exits(t, ended.Process, 1)

	shell := h.InTerminal(developer, arguments...)
	shell.WaitOutput("/drone/src/app $ ")
	daemon.Stop()
	h.DaemonAs(harness.OldRole())
	shell.Type(`echo "$(id -u),$MODE,${#TOKEN},${DRONE_NETRC_PASSWORD-none}"; echo from-the-$MODE-shell >note` + "\r")
	shell.WaitOutput("1000,fast,14,none")
	shell.Resize(132, 43)
	shell.Type(`until [ "$(stty size)" = '43 132' ]; do sleep 0.1; done; sh -c 'echo resized-$MODE; exec sleep 600'` + "\r")
	shell.WaitOutput("resized-fast")
	shell.Type("\x03")
	shell.WaitOutput("^C")
	shell.Type("echo interrupted-$?\r")
	shell.WaitOutput("interrupted-130\r\n/drone/src/app $ ")
	shell.Type("\x04")
	exits(t, shell.Process, 0)

	if step := build.WaitStep("Unit tests", "failure"); step.ExitCode != 7 {
		t.Errorf("the step has ended as %+v", step)
	}
	h.Lacks(build.Log("Unit tests"), "fast,14", "resized")

	cancelled := h.InTerminal(developer, shellArguments(build, "search")...)
	cancelled.WaitOutput("exit code 8")
	build.Cancel()
	exits(t, cancelled.Process, 1)
	h.Contains(cancelled.Output(), "the step has closed")
	h.HasLines(build.Log("search"), "from-the-fast-shell")
	h.Until("the step's own result", func() bool { return build.Step("search").ExitCode == 8 })
	h.ExpectSteps(build, "Unit tests: failure", "search: failure")
	h.Expect(build, "killed")
}

func TestExecOpensAShellOnTheWorkingTreeAtTheFirstFailure(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	dir := checkout(t, `
steps:
- {name: test, image: lab/bash, commands: [cd app, LEVEL=3, exit 5]}
- {name: report, image: lab/bash, commands: [exit 6], when: {status: failure}}
`, `mkdir app; echo uncommitted >app/work`)

	refused := h.InTerminal(harness.FullRole(), "exec", "--local", "--shell", dir)
	exits(t, refused.Process, 1)
	h.Contains(refused.Output(), "--shell", "pods/exec")

	run := h.InTerminal(harness.FullRole().With("pods/exec", "get", "create"), "exec", "--local", "--shell", dir)
	run.WaitOutput("/drone/src/app # ")
	run.Type("echo $(cat work)-$LEVEL; exit\r")
	exits(t, run.Process, 1)
	h.Contains(run.Output(), "uncommitted-3", "failure (exit code 5)", "failure (exit code 6)")
	h.Lacks(run.Output(), `Step "report"`)
}
