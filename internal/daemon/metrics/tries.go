package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// tries counts what the timeouts and retries of steps have done.
type tries struct{ timeouts, retries, flaky prometheus.Counter }

func (t *tries) define(f promauto.Factory) {
	t.timeouts = counters(f, "step_timeouts_total", "Steps that failed at their own timeout.").WithLabelValues()
	t.retries = counters(f, "step_retries_total", "Tries of steps after the first.").WithLabelValues()
	t.flaky = counters(f, "steps_flaky_total", "Steps that passed only on a later try.").WithLabelValues()
}

// StepEnded counts a step's retries, and its failure if that was a timeout.
func (m *Metrics) StepEnded(retries int, passed, timedOut bool) {
	if m == nil {
		return
	}
	m.tries.retries.Add(float64(retries))
	if passed && retries > 0 {
		m.tries.flaky.Inc()
	}
	if timedOut {
		m.tries.timeouts.Inc()
	}
}
