//go:build e2e

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// expectWait checks a field of the daemon's line about a stage's end, for which the daemon needs jsonLogs.
func expectWait(t *testing.T, h *harness.Harness, daemon *harness.Daemon, build *dronetest.Build, field string, atLeast float64) {
	t.Helper()
	h.Until("the daemon's line on the stage", func() bool {
		for line := range strings.Lines(daemon.Output()) {
			var fields map[string]json.RawMessage
			var number int64
			if json.Unmarshal([]byte(line), &fields) != nil || string(fields["msg"]) != `"done with the stage"` || json.Unmarshal(fields["build"], &number) != nil || number != build.Number {
				continue
			}
			t.Log(line)
			var seconds float64
			if err := json.Unmarshal(fields[field], &seconds); err != nil || seconds < atLeast {
				t.Errorf("%s is %g, want at least %g", field, seconds, atLeast)
			}
			return true
		}
		return false
	})
}
