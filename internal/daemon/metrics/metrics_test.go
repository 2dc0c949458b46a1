package metrics

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// scrape returns the runner's own series, as Prometheus would read them.
func scrape(t *testing.T, m *Metrics) map[string]string {
	t.Helper()
	series := map[string]string{}
	for line := range strings.Lines(get(t, m).Body.String()) {
		if rest, ours := strings.CutPrefix(line, "drone_runner_"); ours {
			name, value, _ := strings.Cut(strings.TrimSpace(rest), " ")
			series[name] = value
		}
	}
	return series
}

func get(t *testing.T, m *Metrics) *httptest.ResponseRecorder {
	t.Helper()
	w := httptest.NewRecorder()
	m.Handler().ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	return w
}

func wantSeries(t *testing.T, m *Metrics, want map[string]string) {
	t.Helper()
	all, got := scrape(t, m), map[string]string{}
	for name := range want {
		got[name] = all[name]
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("series (-want +got):\n%s", diff)
	}
}

func recordOneOfEach(m *Metrics) {
	m.SetCapacity(7)
	m.StageStarted()
	m.StageStarted()
	m.StageEnded("failure", "out_of_memory")
	m.Scheduled(3 * time.Second)
	m.StepStarted("gate", 40*time.Millisecond)
	withPageCache := usage.Sample{Elapsed: 2 * time.Second, CPU: time.Second, Memory: 150, PeakMemory: 9000}
	m.StepUsed(quantity.Amounts{CPU: 2000, Memory: 100}, withPageCache.Use())
	m.SetFull(true)
	m.SetWaiting(Waits{ForQuota: 2, ForRepo: 3, Since: time.Now()})
	m.SetOwners(0)
	m.OwnerSeen("acme")
	m.StageUsed("acme", "success", "none", quantity.OverTime{CoreSeconds: 8, ByteSeconds: 400}, quantity.OverTime{CoreSeconds: 2, ByteSeconds: 88})
	m.Retried("rejected")
	m.StepEnded(0, true, false)
	m.StepEnded(2, true, false)
	m.StepEnded(1, false, true)
	m.OrphanRemoved()
	m.TakenOver()
	m.APIError("drone", 0)
	m.APIError("kubernetes", 429)
}

func TestEachEventShowsInItsSeries(t *testing.T) {
	m := New()
	recordOneOfEach(m)
	wantSeries(t, m, map[string]string{
		`capacity`:                               "7",
		`stages_running`:                         "1",
		`stages_waiting`:                         "2",
		`stages_capped`:                          "3",
		`full`:                                   "1",
		`pod_cpu_reserved_core_seconds_total`:    "8",
		`pod_cpu_used_core_seconds_total`:        "2",
		`pod_memory_reserved_byte_seconds_total`: "400",
		`pod_memory_used_byte_seconds_total`:     "88",
		`stages_total{reason="out_of_memory",result="failure"}`: "1",
		`pod_schedule_seconds_sum`:                              "3",
		`step_start_seconds_sum{way="gate"}`:                    "0.04",
		`step_usage_ratio_sum{resource="cpu"}`:                  "0.25",
		`step_usage_ratio_sum{resource="memory"}`:               "1.5",
		`pod_retries_total{reason="rejected"}`:                  "1",
		`step_timeouts_total`:                                   "1",
		`step_retries_total`:                                    "3",
		`steps_flaky_total`:                                     "1",
		`orphans_removed_total`:                                 "1",
		`stages_taken_over_total`:                               "1",
		`api_errors_total{api="drone",code="0"}`:                "1",
		`api_errors_total{api="kubernetes",code="429"}`:         "1",
	})
}

func TestRareFailuresStartAtZero(t *testing.T) {
	wantSeries(t, New(), map[string]string{
		`stages_total{reason="node_lost",result="error"}`: "0",
		`pod_retries_total{reason="preempted"}`:           "0",
		`api_errors_total{api="drone",code="401"}`:        "0",
	})
}

func TestUnknownLabelValuesShareOneSeries(t *testing.T) {
	m := New()
	record := func(i int) {
		text := fmt.Sprintf("repo/\"%d\xff\n", i)
		m.StageStarted()
		m.StageEnded(text, text)
		m.StepStarted(text, time.Second)
		m.Retried(text)
		m.APIError(text, 600+i)
	}
	record(0)
	before := len(scrape(t, m))
	for i := 1; i < 100; i++ {
		record(i)
	}
	if after := len(scrape(t, m)); after != before {
		t.Errorf("the number of series grew from %d to %d", before, after)
	}
	wantSeries(t, m, map[string]string{
		`stages_total{reason="other",result="other"}`: "100",
		`api_errors_total{api="other",code="other"}`:  "100",
	})
}

func TestImpossibleFiguresAreDropped(t *testing.T) {
	m := New()
	for _, bad := range []float64{-1, math.NaN(), math.Inf(1)} {
		m.StageUsed("", "success", "none", quantity.OverTime{CoreSeconds: 1, ByteSeconds: bad}, quantity.OverTime{CoreSeconds: bad, ByteSeconds: 1})
	}
	m.StepUsed(quantity.Amounts{}, need.Use{Elapsed: 1, CPUTime: 1})
	m.StepUsed(quantity.Amounts{CPU: 1}, need.Unmeasured())
	m.Scheduled(-time.Second)
	wantSeries(t, m, map[string]string{
		`pod_cpu_reserved_core_seconds_total`:    "0",
		`pod_memory_used_byte_seconds_total`:     "0",
		`step_usage_ratio_count{resource="cpu"}`: "0",
		`pod_schedule_seconds_sum`:               "0",
	})
}

func TestNilMetricsRecordAndServeNothing(t *testing.T) {
	recordOneOfEach(nil)
	if code := get(t, nil).Code; code != http.StatusNotFound {
		t.Errorf("status %d, want 404", code)
	}
}

func TestTheLongestWaitForAQuotaGrowsWhileItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New()
		m.SetWaiting(Waits{ForQuota: 1, Since: time.Now()})
		time.Sleep(90 * time.Second)
		wantSeries(t, m, map[string]string{"quota_wait_seconds": "90"})
		m.SetWaiting(Waits{ForRepo: 1})
		wantSeries(t, m, map[string]string{"quota_wait_seconds": "0"})
	})
}

func TestNoSeriesNamesAnOwnerUnlessThatIsAskedFor(t *testing.T) {
	m := New()
	recordOneOfEach(m)
	if strings.Contains(get(t, m).Body.String(), "acme") {
		t.Error("the owner is in the metrics")
	}
}

func TestOwnersBeyondTheBoundShareOneValue(t *testing.T) {
	const seriesOfAnOwner = 39 // as the manual has it
	m := New()
	fixed := len(scrape(t, m))
	m.SetOwners(2)
	m.OwnerSeen("acme")
	wantSeries(t, m, map[string]string{`owner_failures_total{owner="acme",reason="evicted"}`: "0"})
	second := quantity.OverTime{CoreSeconds: 1, ByteSeconds: 1}
	m.StageUsed("a\"b\n\xff", "success", "none", second, second)
	for i := range 100 {
		m.StageUsed(fmt.Sprint("team-", i), "failure", "step_failed", second, second)
	}
	m.StageUsed("acme", "error", "evicted", second, second)
	m.StageUsed("acme", "success", "none", second, second)
	wantSeries(t, m, map[string]string{
		`owner_stages_total{owner="a\"b\n` + "\uFFFD" + `",result="success"}`: "1",
		`owner_failures_total{owner="acme",reason="evicted"}`:                 "1",
		`owner_failures_total{owner="acme",reason="timeout"}`:                 "0",
		`owner_failures_total{owner="(other)",reason="step_failed"}`:          "100",
		`owner_memory_reserved_byte_seconds_total{owner="acme"}`:              "2",
		`owner_cpu_used_core_seconds_total{owner="(other)"}`:                  "100",
		`pod_cpu_used_core_seconds_total`:                                     "103",
	})
	if got := len(scrape(t, m)) - fixed; got != 3*seriesOfAnOwner {
		t.Errorf("two owners and the rest have %d series, want %d", got, 3*seriesOfAnOwner)
	}
}
