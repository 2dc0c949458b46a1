//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// The step compiles much of the standard library, which would starve other tests or be starved by them.
func TestAGoProjectIsClonedAndTestedAgainstPostgreSQL(t *testing.T) {
	h := harness.New(t, harness.Alone())
	if harness.HasStorage() {
		withCache(h)
	}
	h.DaemonAs(harness.CacheRole(), h.ServeModules(), "DRONE_CACHE_SIZE=512MiB")

	build := h.PushProject()

	dronetest.Within(t, 5*dronetest.Patience, "the build to end", func() bool { return build.Show().Finished != 0 })
	h.Expect(build, "success")
	h.ExpectSteps(build, "clone: success", "database: success", "test: success", "balances: success")
	h.Contains(build.Log("database"), "database system is ready to accept connections")
	h.Contains(build.Log("test"), "go: downloading github.com/lib/pq", "--- PASS: TestAnAccountCannotBeOverdrawn")
	h.Contains(harness.Notes(build.Log("test")), "MiB of memory (reserved")
	h.HasLines(build.Log("balances"), "shop|30", "supplier|70")
	t.Log(harness.Notes(build.Log("test")))
	if !harness.HasStorage() {
		return
	}

	// Only a test that has run, and was not taken from Go's cache, fills the new database.
	again := h.PushProject()
	h.Expect(again, "success")
	h.HasLines(again.Log("balances"), "shop|30", "supplier|70")
	if log := again.Log("test"); strings.Contains(log, "go: downloading") || strings.Contains(log, "(cached)") {
		t.Errorf("the second build should have its modules, and run its tests:\n%s", log)
	}
}
