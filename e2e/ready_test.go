//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func TestStepsWaitUntilAServiceIsReady(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon(jsonLogs)
	// Each service has its page only seconds after it starts. The HTTP one listens long before.
	const listen, publish = "httpd -f -p 8081 -h /tmp", "sleep 4; echo served > /tmp/page"
	for _, c := range []struct{ check, script string }{
		{"port: 8081", publish + "; " + listen},
		{"http: {port: 8081, path: /page}", listen + " & " + publish + "; wait"},
		{"command: test -s /tmp/page", listen + " & " + publish + "; wait"},
		{"command: sleep 6 && test -s /tmp/page", listen + " & " + publish + "; wait"},
	} {
		h.Build(fmt.Sprintf(`
services:
- {name: web, image: alpine, commands: [%q], ready: {%s}}
steps:
- {name: test, image: alpine, commands: ["wget -qO- http://web:8081/page"]}
`, c.script, c.check))
	}

	for _, build := range h.Builds() {
		h.Expect(build, "success")
		h.HasLines(build.Log("test"), "served")
	}
	expectWait(t, h, daemon, h.Builds()[3], "wait.readiness", 1) // a service starts before its pod is seen to
}

func TestAServiceThatIsNeverReadyIsNamedAndNoStepRuns(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	build := h.Build(`
services:
- {name: database, image: alpine, commands: [echo recovering, sleep 600], ready: {port: 5432, timeout: 3s}}
steps:
- {name: test, image: alpine, commands: [echo tested]}
`)

	h.Expect(build, "error")
	h.ExpectSteps(build, "database: error", "test: skipped")
	h.Contains(build.Stage().Error, `service "database"`, "3s", "ready.timeout")
	h.HasLines(build.Log("database"), "recovering")
}
