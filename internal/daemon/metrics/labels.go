package metrics

import "slices"

// other stands for every value that a label does not list.
const other = "other"

// A label has a fixed set of values, so that nothing a pipeline or a server
// says can add series without end.
type label struct {
	name   string
	values []string
}

func (l label) bound(value string) string {
	if slices.Contains(l.values, value) {
		return value
	}
	return other
}

var (
	resultLabel   = label{"result", []string{"success", "failure", "error", "killed", "handed_over"}}
	wayLabel      = label{"way", []string{"first", "gate", "late"}}
	resourceLabel = label{"resource", []string{"cpu", "memory"}}
	apiLabel      = label{"api", []string{"kubernetes", "drone"}}
	codeLabel     = label{"code", []string{
		"0", "400", "401", "403", "404", "409", "410", "413", "422", "429", "500", "502", "503", "504",
	}}
	reasonLabel = label{"reason", []string{
		"none", "step_failed", "step_timeout", "out_of_memory", "evicted", "deleted", "drained", "preempted", "node_lost",
		"unschedulable", "rejected", "quota", "refused", "unconfinable", "image_pull", "start_failed", "start_timeout",
		"volume_missing", "cache", "cache_full", "not_ready", "timeout", "cancelled", "ended_by_server", "invalid_pipeline", "invalid_policy", "extension",
		"cluster", "server", "orphaned", "shutdown", "internal",
	}}
)

// startAtZero publishes series before their first event. Prometheus cannot
// see a rise in a series that is born at 1, and for a rare failure that first
// rise is the one that matters.
func (m *Metrics) startAtZero() {
	m.stages.WithLabelValues("success", "none")
	for _, reason := range reasonLabel.values {
		for _, result := range []string{"failure", "error", "killed"} {
			m.stages.WithLabelValues(result, reason)
		}
		m.retries.WithLabelValues(reason)
	}
	m.stages.WithLabelValues("handed_over", "none")
	m.stages.WithLabelValues("handed_over", "shutdown")
	for _, cause := range cacheCauseLabel.values {
		m.addCaches(cause, 0)
	}
	for _, way := range wayLabel.values {
		m.stepStart.WithLabelValues(way)
	}
	for _, resource := range resourceLabel.values {
		m.usage.WithLabelValues(resource)
	}
	for _, api := range apiLabel.values {
		for _, code := range codeLabel.values {
			m.apiErrors.WithLabelValues(api, code)
		}
	}
}
