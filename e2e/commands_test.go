//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func TestANegatedCommandRunsAsWrittenAndItsFailureEndsTheStep(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	build := h.Build(`
steps:
- name: check
  image: alpine
  commands:
  - echo TODO > notes
  - ! grep FIXME notes
  - ! grep TODO notes
  - echo went-on
`)

	h.Expect(build, "failure")
	h.HasLines(build.Log("check"), "+ ! grep FIXME notes", "+ ! grep TODO notes", "TODO")
	h.Lacks(build.Log("check"), "went-on")
}

// The runtime's pipe must be one that the step's user can open again.
func TestOutputIsWholeAfterAProgramHasMadeItNonBlocking(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	build := h.Build("steps: [{name: flood, image: lab/nonroot, commands: [seq 100000 > report, unblock, cat report]}]")

	h.Expect(build, "success")
	if lines := strings.Count(harness.Printed(build.Log("flood")), "\n"); lines != 100_000 {
		t.Errorf("the log has %d of the report's lines", lines)
	}
}
