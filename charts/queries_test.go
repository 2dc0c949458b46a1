package charts

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// These read as much PromQL as the dashboard and the alerts use. Anything more
// shows up as an unknown metric, so it cannot pass unchecked.
var (
	matcher   = regexp.MustCompile(`(\w+)\s*(=~|!~|!=|=)\s*"([^"]*)"`)
	grouping  = regexp.MustCompile(`\b(by|on) \(([^)]*)\)`)
	notMetric = regexp.MustCompile(`\[[^\]]*\]|\w+\s*\(|\b(and|or)\b`)
	selector  = regexp.MustCompile(`\b([a-zA-Z_]\w*)(\{[^}]*\})?`)
	legend    = regexp.MustCompile(`\{\{\s*(?:\$labels\.)?(\w+)\s*\}\}`)
)

// targetLabels are added by Prometheus.
var targetLabels = []string{"namespace", "job", "instance"}

// served maps each metric of a runner to its labels, and those to their values.
type served map[string]map[string][]string

// exposition is what a runner serves once one of each thing has happened. Its pod has used 22% of the memory that it held.
func exposition(t *testing.T) string {
	t.Helper()
	m := metrics.New()
	m.SetOwners(1)
	m.SetCapacity(7)
	m.StageStarted()
	m.StageStarted()
	m.StageEnded("error", "evicted")
	m.StageUsed("acme", "error", "evicted", quantity.OverTime{CoreSeconds: 4, ByteSeconds: 100 << 30}, quantity.OverTime{CoreSeconds: 1, ByteSeconds: 22 << 30})
	m.StepUsed(quantity.Amounts{Memory: 100}, usage.Sample{Memory: 89}.Use())
	m.Scheduled(time.Second)
	m.StepStarted("gate", time.Second)
	m.Retried("rejected")
	m.Rerun("drained")
	m.APIError("drone", 0)
	w := httptest.NewRecorder()
	m.Handler().ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

func scrape(t *testing.T) served {
	t.Helper()
	s := served{}
	for line := range strings.Lines(exposition(t)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		metric := selector.FindStringSubmatch(line)[1]
		if s[metric] == nil {
			s[metric] = map[string][]string{}
		}
		for _, m := range matcher.FindAllStringSubmatch(line, -1) {
			s[metric][m[1]] = append(s[metric][m[1]], m[3])
		}
	}
	return s
}

// faults lists the metrics, labels and label values that a query, or the text
// that describes its result, names in vain.
func (s served) faults(query, text string) []string {
	var faults []string
	labels := slices.Clone(targetLabels)
	for _, m := range selector.FindAllStringSubmatch(notMetric.ReplaceAllString(grouping.ReplaceAllString(query, ""), " "), -1) {
		if s[m[1]] == nil {
			faults = append(faults, "metric "+m[1])
		}
		for label := range s[m[1]] {
			labels = append(labels, label)
		}
		faults = append(faults, s.matcherFaults(m[1], m[2])...)
	}
	for _, m := range grouping.FindAllStringSubmatch(query, -1) {
		grouped := strings.Split(m[2], ", ")
		faults = append(faults, missing(grouped, labels)...)
		if m[1] == "by" {
			labels = grouped
		}
	}
	for _, m := range legend.FindAllStringSubmatch(text, -1) {
		faults = append(faults, missing(m[1:], labels)...)
	}
	return faults
}

func (s served) matcherFaults(metric, matchers string) []string {
	var faults []string
	for _, m := range matcher.FindAllStringSubmatch(matchers, -1) {
		label := m[1]
		if slices.Contains(targetLabels, label) {
			continue
		}
		for value := range strings.SplitSeq(m[3], "|") {
			if label == "le" {
				value = strings.TrimSuffix(value, ".0") // as Prometheus 3 stores whole numbers
			}
			if !slices.ContainsFunc(s[metric][label], regexp.MustCompile("^"+value+"$").MatchString) {
				faults = append(faults, "value "+label+"="+value)
			}
		}
	}
	return faults
}

func missing(wanted, labels []string) []string {
	var faults []string
	for _, label := range wanted {
		if !slices.Contains(labels, label) {
			faults = append(faults, "label "+label)
		}
	}
	return faults
}

func TestAQueryThatNamesSomethingInVainIsFound(t *testing.T) {
	s := scrape(t)
	for query, want := range map[string]string{
		`sum by (result) (rate(drone_runner_stages_total[5m])) / drone_runner_size`: "metric drone_runner_size",
		`drone_runner_stages_total{reason=~"evicted|exploded"}`:                     "value reason=exploded",
		`drone_runner_stages_total{way="gate"}`:                                     "value way=gate",
		`sum by (result, repo) (drone_runner_stages_total)`:                         "label repo",
		`sum by (reason) (drone_runner_stages_total)`:                               "label result",
	} {
		equal(t, query, s.faults(query, "{{ $labels.result }}"), []string{want})
	}
}
