//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func TestMetricsReadinessAndLogsFollowTheBuilds(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon("DRONE_LOG_FORMAT=json", "DRONE_RUNNER_CAPACITY=7", "DRONE_UI_USERNAME=admin", "DRONE_UI_PASSWORD=open-sesame")
	readiness := func(want int) {
		h.Until(fmt.Sprint("/readyz to answer ", want), func() bool {
			status, _ := daemon.Get("/readyz")
			return status == want
		})
	}
	readiness(http.StatusOK)
	witness := h.Witness()
	release := witness.Hold("held")
	held := h.Build("steps: [{name: held, image: alpine, commands: [" + witness.Command("held") + "]}]")
	passed := h.Build("steps: [{name: one, image: alpine, commands: [sleep 1]}, {name: two, image: alpine, commands: [echo]}]")
	h.Expect(h.Build("steps: [{name: test, image: alpine, commands: [exit 3]}]"), "failure")
	h.Expect(passed, "success")
	witness.Wait("held")

	expectMetrics(t, h, daemon)
	_, page := daemon.GetAs("admin", "open-sesame", fmt.Sprint("/view?id=", passed.Stage().ID))
	h.Contains(page, ">two<", h.Pod(passed).Name)

	daemon.Signal(syscall.SIGTERM)
	readiness(http.StatusServiceUnavailable)
	release()
	h.Expect(held, "success")
	daemon.Wait()
	expectJSONLog(t, daemon.Output(), passed, h.Pod(passed).Name)
}

// expectMetrics is for one stage that passed, one that failed and one that runs.
func expectMetrics(t *testing.T, h *harness.Harness, daemon *harness.Daemon) {
	t.Helper()
	metric := func(series string) float64 {
		words := strings.Fields(series)
		return daemon.Metric("drone_runner_"+words[0], words[1:]...)
	}
	h.Until("two stages to be counted", func() bool { return metric("stages_total") == 2 })
	for series, want := range map[string]float64{
		`capacity`: 7, `stages_running`: 1, `pod_schedule_seconds_count`: 3, `step_start_seconds_count`: 4,
		`stages_total result="success" reason="none"`: 1, `stages_total result="failure" reason="step_failed"`: 1,
		`step_start_seconds_count way="first"`: 3, `pod_retries_total`: 0, `orphans_removed_total`: 0,
	} {
		h.Until(fmt.Sprintf("%s to reach %v", series, want), func() bool { return metric(series) >= want })
		if got := metric(series); got != want {
			t.Errorf("%s is %v, want %v", series, got, want)
		}
	}
	ratios, steps := metric(`step_usage_ratio_sum resource="memory"`), metric(`step_usage_ratio_count resource="memory"`)
	if ratios <= 0 || ratios >= steps {
		t.Errorf("%v steps together used %v times a step's memory", steps, ratios)
	}
	_, page := daemon.Get("/metrics")
	h.Lacks(page, dronetest.Slug, "held\"")
}

func expectJSONLog(t *testing.T, log string, build *dronetest.Build, pod string) {
	t.Helper()
	named := false
	for line := range strings.Lines(log) {
		var entry struct {
			Repo, Stage, Pod string
			Build            int64
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Errorf("%v: %s", err, line)
		}
		if entry.Build != build.Number && entry.Pod != pod {
			continue
		}
		named = true
		if entry.Repo != dronetest.Slug || entry.Build != build.Number || entry.Stage != "default" || entry.Pod != pod {
			t.Errorf("a line lacks the repository, build, stage or pod: %s", line)
		}
	}
	if !named {
		t.Errorf("no line is about build %d:\n%s", build.Number, log)
	}
}
