//go:build e2e

package e2e

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// The step compiles much of the standard library, which would starve other tests or be starved by them.
func TestAGoProjectIsClonedAndTestedAgainstPostgreSQL(t *testing.T) {
	h := harness.New(t, harness.Alone())
	h.Daemon(h.ServeModules())

	build := h.PushProject()

	dronetest.Within(t, 5*dronetest.Patience, "the build to end", func() bool { return build.Show().Finished != 0 })
	h.Expect(build, "success")
	h.ExpectSteps(build, "clone: success", "database: success", "test: success", "balances: success")
	h.Contains(build.Log("database"), "database system is ready to accept connections")
	h.Contains(build.Log("test"), "go: downloading github.com/lib/pq", "--- PASS: TestAnAccountCannotBeOverdrawn")
	h.Contains(harness.Notes(build.Log("test")), "MiB of memory (reserved")
	h.HasLines(build.Log("balances"), "shop|30", "supplier|70")
	t.Log(harness.Notes(build.Log("test")))
}
