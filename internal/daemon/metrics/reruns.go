package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	lossLabel     = label{"reason", []string{"evicted", "deleted", "drained", "preempted", "node_lost", "out_of_memory", "cluster"}}
	obstacleLabel = label{"obstacle", []string{"no_attempt_left", "step_has_begun", "step_has_failed", "no_larger_size", "no_lease"}}
)

// reruns counts the lost pods of stages that are allowed reruns.
type reruns struct{ begun, denied *prometheus.CounterVec }

func (r *reruns) define(f promauto.Factory) {
	r.begun = counters(f, "stage_reruns_total", "Attempts that followed the loss of a stage's pod, by reason.", lossLabel.name)
	r.denied = counters(f, "stage_reruns_denied_total", "Lost pods and kills by a node after which no rerun was allowed, by obstacle.", obstacleLabel.name)
	for _, reason := range lossLabel.values {
		r.begun.WithLabelValues(reason)
	}
	for _, obstacle := range obstacleLabel.values {
		r.denied.WithLabelValues(obstacle)
	}
}

// Rerun counts a new attempt at a stage, by the name of the failure that ended the last.
func (m *Metrics) Rerun(reason string) {
	if m != nil {
		m.reruns.begun.WithLabelValues(lossLabel.bound(reason)).Inc()
	}
}

// RerunDenied counts a loss after which a stage that is allowed reruns does not run again.
func (m *Metrics) RerunDenied(obstacle string) {
	if m != nil {
		m.reruns.denied.WithLabelValues(obstacleLabel.bound(obstacle)).Inc()
	}
}
