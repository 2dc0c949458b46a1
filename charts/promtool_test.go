package charts

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// These types are the parts of promtool's test file that are used here.
type (
	promTest struct {
		Interval string      `json:"interval"`
		Series   []series    `json:"input_series"`
		Queries  []promQuery `json:"promql_expr_test"`
	}
	series struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	promQuery struct {
		Expr    string   `json:"expr"`
		At      string   `json:"eval_time"`
		Samples []sample `json:"exp_samples"`
	}
	sample struct {
		Labels string  `json:"labels"`
		Value  float64 `json:"value"`
	}
)

// promtool has Prometheus' own code evaluate rules and queries.
func promtool(t *testing.T, rules []byte, tests []promTest) {
	t.Helper()
	need(t, "promtool")
	dir := t.TempDir()
	file, err := yaml.Marshal(struct {
		Rules []string   `json:"rule_files"`
		Tests []promTest `json:"tests"`
	}{[]string{"rules.yaml"}, tests})
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "tests.yaml"), file, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), rules, 0o600))
	for _, args := range [][]string{{"check", "rules", "rules.yaml"}, {"test", "rules", "tests.yaml"}} {
		cmd := exec.CommandContext(t.Context(), "promtool", args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args[0], err, out)
		}
	}
}

// scraped adds the labels of a replica to a series, and gives it a value for each minute.
func scraped(replica, metric, values string) series {
	metric, labels, _ := strings.Cut(strings.TrimSuffix(metric, "}"), "{")
	return series{fmt.Sprintf(`%s{namespace="drone",job=%q,instance=%q,%s}`, metric, name, replica, labels), values}
}

// An alertCase has series, as "replica metric values", and the one alert that fires after 40 minutes of them, if any.
type alertCase struct {
	name, fires string
	series      []string
}

func alertCases() []alertCase {
	const up = "a capacity 100x40"
	ended := func(replica, reason, values string) string {
		return fmt.Sprintf(`%s stages_total{result="error",reason=%q} %s`, replica, reason, values)
	}
	waited := func(within2m int) []string {
		return []string{
			up, fmt.Sprintf(`a pod_schedule_seconds_bucket{le="120"} 0+%dx40`, within2m),
			`a pod_schedule_seconds_bucket{le="240"} 0+100x40`, `a pod_schedule_seconds_bucket{le="+Inf"} 0+100x40`,
		}
	}
	return []alertCase{
		{"no runner", "DroneRunnerAbsent", []string{"a capacity 100x30 stale"}},
		{"a restart", "", []string{"a capacity 100x37 stale"}},
		{"a failing API", "DroneRunnerAPIErrors", []string{up, `a api_errors_total{api="drone",code="503"} 0+1x40`}},
		{"a short outage, and conflicts", "", []string{up, `a api_errors_total{api="drone",code="0"} 0x35 9+9x4`, `a api_errors_total{api="kubernetes",code="409"} 0+9x40`}},
		{"all replicas full", "DroneRunnerAtCapacity", []string{up, "a full 1x40", "b full 0x20 1x19"}},
		{"one replica full", "", []string{up, "a full 1x40", "b full 0x40"}},
		{"many stages that only wait", "", []string{up, "a full 0x40", "a stages_running 150x40", "a stages_capped 140x40"}},
		{"slow scheduling", "DroneRunnerSlowScheduling", waited(80)},
		{"a few slow pods", "", waited(95)},
		{"evictions on two replicas", "DroneRunnerLosingStages", []string{up, ended("a", "evicted", "0x20 2x19"), ended("b", "evicted", "0x30 1x9")}},
		{"two evictions", "", []string{up, ended("a", "evicted", "0x20 2x19")}},
		{"a bad policy", "DroneRunnerLosingStages", []string{up, ended("a", "invalid_policy", "0x35 1x4")}},
		{"failing steps", "", []string{up, ended("a", "step_failed", "0+9x40"), ended("a", "invalid_pipeline", "0+9x40")}},
		{"a burst of refusals", "DroneRunnerFailureBurst", []string{up, ended("a", "refused", "0x35 3x4"), ended("b", "refused", "0x35 2x4")}},
		{"a burst of failed pulls, and a restart", "DroneRunnerFailureBurst", []string{up, ended("a", "image_pull", "7x30 10x2 0 2x5")}},
		{"a mistyped image, and a burst that is over", "", []string{up, ended("a", "image_pull", "0x35 4x4"), ended("a", "refused", "0x10 50x29")}},
		{"a long wait for a quota", "DroneRunnerQuotaWait", []string{up, "a quota_wait_seconds 0x28 0+60x11", "b quota_wait_seconds 0x40"}},
		{"short waits for a quota", "", []string{up, "a quota_wait_seconds 500x40", "b quota_wait_seconds 500x40"}},
		{"a long wait for a node", "DroneRunnerNodeWait", []string{up, "a node_wait_seconds 0x28 0+60x11", "b node_wait_seconds 0x40"}},
		{"short waits for a node", "", []string{up, "a node_wait_seconds 500x40", "b node_wait_seconds 500x40"}},
		{"orphans", "DroneRunnerOrphans", []string{up, "a orphans_removed_total 0x20 3x19"}},
		{"one orphan", "", []string{up, "a orphans_removed_total 0x20 1x19"}},
	}
}

func TestEachAlertFiresOnItsTroubleAndOnNoOther(t *testing.T) {
	var tests []promTest
	for _, c := range alertCases() {
		// The comment names the case in promtool's output.
		firing := promQuery{Expr: `count by (alertname) (ALERTS{alertstate="firing"}) # ` + c.name, At: "40m"}
		if c.fires != "" {
			firing.Samples = []sample{{fmt.Sprintf("{alertname=%q}", c.fires), 1}}
		}
		test := promTest{Interval: "1m", Queries: []promQuery{firing}}
		for _, line := range c.series {
			words := strings.SplitN(line, " ", 3)
			test.Series = append(test.Series, scraped(words[0], "drone_runner_"+words[1], words[2]))
		}
		tests = append(tests, test)
	}
	plain := []byte(read(t, chart+"/files/alerts.yaml"))
	var file ruleFile
	check(t, yaml.Unmarshal(plain, &file))
	for _, rule := range file.Groups[0].Rules {
		equal(t, rule.Alert+" has a case", slices.ContainsFunc(alertCases(), func(c alertCase) bool { return c.fires == rule.Alert }), true)
	}
	promtool(t, plain, tests)

	var rendered struct{ Spec json.RawMessage }
	check(t, yaml.Unmarshal([]byte(render(t, required, withOperator)["PrometheusRule drone/"+name]), &rendered))
	promtool(t, rendered.Spec, tests)
}

// aDay repeats, each minute for a day, what a real runner's exposition has counted once.
func aDay(t *testing.T) promTest {
	t.Helper()
	test, isGauge := promTest{Interval: "1m"}, false
	for line := range strings.Lines(exposition(t)) {
		words := strings.Fields(line)
		switch {
		case words[0] == "#":
			isGauge = words[len(words)-1] == "gauge"
		case strings.HasPrefix(line, "go_"), strings.HasPrefix(line, "process_"):
		case isGauge:
			test.Series = append(test.Series, scraped("a", words[0], words[1]+"x1500"))
		default:
			test.Series = append(test.Series, scraped("a", words[0], "0+"+words[1]+"x1500"))
		}
	}
	test.Series = append(test.Series, scraped("a", "process_resident_memory_bytes", "1x1500"), scraped("a", "process_cpu_seconds_total", "0+1x1500"))
	return test
}

func (p *promTest) expect(query string, want float64) {
	p.Queries = append(p.Queries, promQuery{Expr: query, At: "25h", Samples: []sample{{"{}", want}}})
}

func TestTheQueriesOfTheGrafanaDashboardAndTheManualGiveFigures(t *testing.T) {
	test := aDay(t)
	grafana := strings.NewReplacer("$namespace", "drone", "$job", ".*", "$__rate_interval", "5m", "$__interval", "5m")
	for _, panel := range readDashboard(t).Panels {
		for _, target := range panel.Targets {
			query := grafana.Replace(target.Expr)
			test.expect("count(("+query+") >= 0) > bool 0", 1)
			if panel.Title == "Used against reserved" {
				test.expect("round(100 * ("+query+"))", map[string]float64{"cpu": 25, "memory": 22}[target.LegendFormat])
			}
		}
	}
	manual := blocks(t, "monitoring.md", "promql")
	equal(t, "the manual's queries", len(manual), 2)
	test.expect("round(100 * ("+manual[0]+"))", 22)
	test.expect("round(sum("+manual[1]+"))", 31) // 78 GiB-seconds a minute
	promtool(t, []byte("groups: []"), []promTest{test})
}

// blocks gives the examples in one language on a page of the manual.
func blocks(t *testing.T, page, language string) (texts []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, "../docs/"+page), -1) {
		texts = append(texts, match[1])
	}
	return texts
}
