package charts

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const withOperator = "--api-versions=monitoring.coreos.com/v1"

type ruleFile struct {
	Groups []struct {
		Rules []struct {
			Alert, Expr string
			Annotations struct{ Summary, Description string }
		}
	}
}

func TestWithoutTheOperatorPodsAskToBeScraped(t *testing.T) {
	for _, r := range []release{render(t, required), render(t, required+"monitoring: {serviceMonitor: {enabled: false}}", withOperator)} {
		annotations := r.pod(t).Annotations
		equal(t, "annotations", annotations["prometheus.io/scrape"]+" "+annotations["prometheus.io/port"], "true 3000")
		equal(t, "monitors", r.keys("ServiceMonitor "), nil)
	}
}

func TestWithTheOperatorTheReleaseIsScrapedOnce(t *testing.T) {
	values := required + "monitoring: {serviceMonitor: {labels: {release: prom}}}"
	for _, r := range []release{render(t, values, withOperator), render(t, values, "--set=monitoring.serviceMonitor.enabled=true")} {
		var monitor struct {
			Metadata struct{ Labels map[string]string }
			Spec     struct {
				Selector  struct{ MatchLabels map[string]string }
				Endpoints []struct{ Port string }
			}
		}
		check(t, yaml.Unmarshal([]byte(r["ServiceMonitor drone/"+name]), &monitor))
		service := object[corev1.Service](t, r, "Service drone/"+name)
		equal(t, "label", monitor.Metadata.Labels["release"], "prom")
		equal(t, "port", monitor.Spec.Endpoints[0].Port, service.Spec.Ports[0].Name)
		equal(t, "selector", monitor.Spec.Selector.MatchLabels, r.pod(t).Labels)
		for key, value := range monitor.Spec.Selector.MatchLabels {
			equal(t, "the service's "+key, service.Labels[key], value)
		}
		equal(t, "annotation", r.pod(t).Annotations["prometheus.io/scrape"], "")
	}
}

func TestAlertsWatchOnlyTheirOwnRelease(t *testing.T) {
	var object struct{ Spec ruleFile }
	check(t, yaml.Unmarshal([]byte(render(t, required, withOperator)["PrometheusRule drone/"+name]), &object))
	for _, rule := range object.Spec.Groups[0].Rules {
		equal(t, rule.Alert+": narrowed selectors", strings.Count(rule.Expr, `{namespace="drone",job="`+name+`"`), strings.Count(rule.Expr, "drone_runner_"))
	}
}

func TestTheDashboardArrivesUnchanged(t *testing.T) {
	dashboard := object[corev1.ConfigMap](t, render(t, required, withOperator), "ConfigMap drone/"+name+"-dashboard")
	equal(t, "label", dashboard.Labels["grafana_dashboard"], "1")
	equal(t, "JSON", dashboard.Data["drone-runner-kube.json"], read(t, chart+"/files/dashboard.json"))
}

func TestAlertsUseMetricsThatExist(t *testing.T) {
	var file ruleFile
	check(t, yaml.Unmarshal([]byte(read(t, chart+"/files/alerts.yaml")), &file))
	served, manual := scrape(t), read(t, "../docs/monitoring.md")
	for _, rule := range file.Groups[0].Rules {
		equal(t, rule.Alert, served.faults(rule.Expr, rule.Annotations.Summary+rule.Annotations.Description), nil)
		equal(t, rule.Alert+" is in the manual", strings.Contains(manual, "`"+rule.Alert+"`"), true)
	}
}

type grafanaDashboard struct {
	Templating struct {
		List []struct{ Type, Query string }
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
}

func readDashboard(t *testing.T) (dashboard grafanaDashboard) {
	t.Helper()
	check(t, json.Unmarshal([]byte(read(t, chart+"/files/dashboard.json")), &dashboard))
	return dashboard
}

func TestTheDashboardUsesMetricsThatExist(t *testing.T) {
	dashboard := readDashboard(t)
	served := scrape(t)
	equal(t, "has panels", len(dashboard.Panels) > 0, true)
	for _, panel := range dashboard.Panels {
		equal(t, panel.Title+" has queries", len(panel.Targets) > 0, true)
		for _, target := range panel.Targets {
			equal(t, panel.Title, served.faults(target.Expr, target.LegendFormat), nil)
		}
	}
	labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			equal(t, variable.Query, served.faults(labelValues.ReplaceAllString(variable.Query, "sum by ($2) ($1)"), ""), nil)
		}
	}
}

func TestTheManualListsEachMetricAndReason(t *testing.T) {
	served, manual := scrape(t), read(t, "../docs/monitoring.md")
	suffix := regexp.MustCompile(`_(bucket|sum|count)$`)
	for metric := range served {
		if short, ours := strings.CutPrefix(suffix.ReplaceAllString(metric, ""), "drone_runner_"); ours {
			equal(t, metric+" is in the manual", strings.Contains(manual, "`"+short+"`"), true)
		}
	}
	for _, reason := range served["drone_runner_stages_total"]["reason"] {
		equal(t, reason+" is in the manual", strings.Contains(manual, "`"+reason+"`"), true)
	}
}
