package failure

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// reasons reads the source, so that a new one cannot be left out of a list.
func reasons(t *testing.T) (all []Reason) {
	t.Helper()
	for _, match := range regexp.MustCompile(`\w+ +Reason = "(.*)"`).FindAllStringSubmatch(read(t, "failure.go"), -1) {
		all = append(all, Reason(match[1]))
	}
	if len(all) == 0 {
		t.Fatal("failure.go declares no reason")
	}
	return all
}

func TestTheMetricsKnowEveryReason(t *testing.T) {
	counters, page := metrics.New(), httptest.NewRecorder()
	for _, reason := range reasons(t) {
		counters.Retried(string(reason))
	}
	counters.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, reason := range reasons(t) {
		if !strings.Contains(page.Body.String(), fmt.Sprintf("pod_retries_total{reason=%q} 1\n", reason)) {
			t.Errorf("internal/daemon/metrics does not know the reason %q", reason)
		}
	}
}

func TestTroubleshootingHasAnEntryForEveryReasonAndMessage(t *testing.T) {
	entries := map[Reason]string{}
	for row := range strings.Lines(read(t, "../../../docs/troubleshooting.md")) {
		if match := regexp.MustCompile("\\| `(\\w+)` \\|\n").FindStringSubmatch(row); match != nil {
			entries[Reason(match[1])] += row
		}
	}
	for _, reason := range reasons(t) {
		if entries[reason] == "" && reason != None {
			t.Errorf("no row ends with the reason `%s`", reason)
		}
	}
	for name, m := range messages() {
		if !strings.Contains(entries[m.reason], m.key) {
			t.Errorf("%s: no row of the reason `%s` has %q", name, m.reason, m.key)
		}
	}
}
