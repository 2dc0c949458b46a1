package metrics

import "github.com/prometheus/client_golang/prometheus/promauto"

var outcomeLabel = label{"outcome", []string{"grown", "node_full", "node_too_small", "quota", "maximum", "refused"}}

func (m *Metrics) defineGrowth(f promauto.Factory) {
	m.growths = counters(f, "pod_growths_total", "Steps for which a pod has grown, and those for which it could not, by outcome.", outcomeLabel.name)
	for _, outcome := range outcomeLabel.values {
		m.growths.WithLabelValues(outcome)
	}
}

// PodOutgrown counts a step for which its pod has grown, or could not.
func (m *Metrics) PodOutgrown(outcome string) {
	if m != nil {
		m.growths.WithLabelValues(outcomeLabel.bound(outcome)).Inc()
	}
}
