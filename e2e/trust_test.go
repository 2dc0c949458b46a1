//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// The clone would fail with any of these variables.
const steeredClone = `
clone: {skip_verify: true}
workspace: {path: /usr/local/lib}
environment:
  http_proxy: http://127.0.0.1:1
  GIT_EXEC_PATH: /nowhere
  GIT_CONFIG_COUNT: many
dns_config: {searches: [example.test], options: [{name: ndots, value: "2"}]}
steps:
- name: look
  image: alpine
  commands:
  - cat source.txt
  - echo "$GIT_EXEC_PATH in $PWD"
  - grep -c 'example.test\|ndots:2' /etc/resolv.conf
  - echo "netrc files $(find . /root /run -name .netrc | wc -l)"
`

func TestAnUntrustedPipelineCannotSteerTheStepThatHasTheCredentials(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_NETRC_CLONE_ONLY=true")
	build := h.Build(steeredClone, dronetest.File("source.txt", "from the commit\n"))

	h.Expect(build, "success")
	h.HasLines(build.Log("look"), "from the commit", "/nowhere in /usr/local/lib", "1", "netrc files 0")
	h.Contains(harness.Notes(build.Log("clone")), "GIT_CONFIG_COUNT, GIT_EXEC_PATH, http_proxy", "clone.skip_verify", "dns_config.searches")
}

const gitAsAnotherUser = `
clone: {}
steps:
- name: look
  image: drone/git
  user: %s
  commands:
  - echo "user $(id -u)"
  - git ls-files source.txt
  - echo "netrc files $(find . -name .netrc | wc -l)"
`

func TestTheCloneWorksAsTheOperatorsUserOnAReadOnlyRoot(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_POD_CONTAINER_SECURITY_CONTEXT={runAsUser: 1234, readOnlyRootFilesystem: true}")
	build := h.Build(fmt.Sprintf(gitAsAnotherUser, "0"), dronetest.File("source.txt", "from the commit\n"))

	h.Expect(build, "success")
	h.HasLines(build.Log("look"), "user 1234", "source.txt", "netrc files 0")
	h.Contains(harness.Notes(build.Log("look")), "user: 0 is ignored")
}

// assignIDs fails on a pod that asks for a user or group, as OpenShift's default constraint does, and assigns them.
const assignIDs = `[
  {"op": "test", "path": "/spec/securityContext", "value": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}},
  {"op": "add", "path": "/spec/securityContext/runAsUser", "value": 1000650000},
  {"op": "add", "path": "/spec/securityContext/fsGroup", "value": 1000650000}
]`

func TestRestrictedBuildsRunAsAUserThatTheClusterAssigns(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	mutatePods(t, h, assignIDs)
	h.Kubectl("label", "namespace", h.Namespace, "pod-security.kubernetes.io/enforce=restricted")
	h.Daemon("DRONE_POD_SECURITY=restricted", "DRONE_POD_ASSIGNED_IDS=true")
	const asOldGit = "  - env -u GIT_CONFIG_SYSTEM git ls-files source.txt | sed 's/^/old git lists /'\n"
	build := h.Build(fmt.Sprintf(gitAsAnotherUser, "null")+asOldGit, dronetest.File("source.txt", "from the commit\n"))

	h.Expect(build, "success")
	h.HasLines(build.Log("look"), "user 1000650000", "source.txt", "netrc files 0", "old git lists source.txt")
}

func TestExecClonesTheDefaultBranchOfAURLAlone(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Build(passingStep, dronetest.File("source.txt", "from the commit\n"), dronetest.Public())
	run := h.Exec("clone: {}\nsteps: [{name: read, image: alpine, commands: [cat source.txt]}]", "--repo-http", h.CloneURL)

	if code := run.Wait(); code != 0 {
		t.Errorf("exec exited with %d:\n%s", code, run.Output())
	}
	h.HasLines(run.Stdout(), "[read] from the commit")
}

func TestAMistypedPolicyStopsTheDaemon(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	daemon := h.Start("daemon", "--policy", h.WriteFile("policy.yml", "name: strict\nmatch: {repos: [visitors/*]}\n---\nname: default\n"))

	if code := daemon.Wait(); code == 0 {
		t.Error("the daemon exited with 0")
	}
	h.Contains(daemon.Output(), `policy.yml:2: policy "strict": match.repos: unknown key; did you mean "repo"?`)
}

func TestAPolicyIsBlamedForTheStagesThatItSpoils(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon("DRONE_POLICY_FILE=" + h.WriteFile("policy.yml", "name: default\npatch: {spec: {containers: [{name: test, command: [other]}]}}\n"))
	build := h.Build(`steps: [{name: test, image: alpine, commands: ["true"]}]`)

	h.Expect(build, "error")
	h.Contains(build.Stage().Error, `policy.yml:2: policy "default": the patch`)
	h.Until("the stage to be counted", func() bool { return daemon.Metric("drone_runner_stages_total", `reason="invalid_policy"`) == 1 })
}
