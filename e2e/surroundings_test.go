//go:build e2e

package e2e

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func TestAStepNeitherSteersTheLauncherNorFindsItselfInIt(t *testing.T) {
	harness.Repeat(t, harness.InLateMode, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	build := h.Build(`
environment: {SHELLOPTS: "errexit:nounset:pipefail", TMOUT: 1}
steps:
- {name: first, image: lab/bash, commands: [sleep 1.5, echo first]}
- {name: options, image: lab/bash, pull: if-not-exists, commands: ['false | true || echo pipefail', 'echo "timeout $TMOUT"']}
- {name: httpd, image: lab/procps, pull: if-not-exists, working_dir: httpd, commands: ['pgrep -af httpd || echo none']}
- name: home
  image: lab/bash
  pull: if-not-exists
  environment: {HOME: /drone/src}
  commands: ['find . -name ".netrc*" | wc -l', 'cut -c1-7 "$NETRC"']
`)

	h.Expect(build, "success")
	h.HasLines(build.Log("options"), "pipefail", "timeout 1")
	h.HasLines(build.Log("httpd"), "none")
	h.HasLines(build.Log("home"), "0", "machine")
}

func TestAWaitingContainerLeavesTheWorkspaceToTheStepsBeforeIt(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	// Once the second step runs, the kubelet has made all of the pod's containers.
	build := h.Build(`
clone: {disable: true}
volumes: [{name: cache, temp: {}}]
steps:
- {name: fill, image: lab/nonroot, volumes: [{name: cache, path: /cache}], commands: [echo cached > /cache/file]}
- name: prepare
  image: lab/nonroot
  pull: if-not-exists
  commands:
  - ! ls -A | grep .
  - mkdir out && echo for-the-script > out/file
  - mkdir charts charts/app && echo for-the-plugin > charts/app/file
- {name: script, image: lab/nonroot, pull: if-not-exists, working_dir: out, commands: [cat file]}
- {name: plugin, image: lab/nonroot, working_dir: charts/app, command: [cat, file]}
- {name: mounted, image: lab/nonroot, pull: if-not-exists, volumes: [{name: cache, path: /drone/src/deps/cache}], commands: [cat deps/cache/file, touch deps/lock]}
- {name: new, image: lab/nonroot, working_dir: made/late, command: [touch, file]}
- {name: last, image: lab/nonroot, commands: [ls deps/lock made/late/file]}
`)

	h.Expect(build, "success")
	h.HasLines(build.Log("script"), "for-the-script")
	h.HasLines(build.Log("plugin"), "for-the-plugin")
	h.HasLines(build.Log("mounted"), "cached")
}
