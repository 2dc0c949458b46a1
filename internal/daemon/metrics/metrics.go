// Package metrics counts what the daemon does and serves the figures to
// Prometheus. It touches nothing but a registry of its own, and every label
// has a bounded set of values.
package metrics

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Metrics holds one runner's figures. Every method is safe for concurrent use
// and on a nil *Metrics, which records nothing.
type Metrics struct {
	registry *prometheus.Registry

	capacity, running, waiting prometheus.Gauge
	capped, full               prometheus.Gauge
	// queuedSince is when the stage that has waited longest for a quota began to, or nil.
	queuedSince atomic.Pointer[time.Time]
	stages      *prometheus.CounterVec
	caches      *prometheus.CounterVec
	growths     *prometheus.CounterVec
	schedule    prometheus.Histogram
	stepStart   *prometheus.HistogramVec

	usage  *prometheus.HistogramVec
	tries  tries
	waits  nodeWaits
	pods   podTotals
	owners owners
	reruns reruns

	retries, apiErrors *prometheus.CounterVec
	orphans, takeovers prometheus.Counter
}

// New returns metrics at zero, beside those of the Go runtime and the process.
func New() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	f := promauto.With(prometheus.WrapRegistererWithPrefix("drone_runner_", m.registry))
	m.defineStages(f)
	m.defineDelays(f)
	m.waits.define(f)
	m.defineUsage(f)
	m.pods = newPodTotals(f, "pod")
	m.pods.add(quantity.OverTime{}, quantity.OverTime{})
	m.tries.define(f)
	m.owners.define(f)
	m.defineTrouble(f)
	m.reruns.define(f)
	m.defineGrowth(f)
	m.startAtZero()
	return m
}

// Handler serves the metrics in Prometheus' formats.
func (m *Metrics) Handler() http.Handler {
	if m == nil {
		return http.NotFoundHandler()
	}
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

func (m *Metrics) defineStages(f promauto.Factory) {
	m.capacity = f.NewGauge(prometheus.GaugeOpts{Name: "capacity", Help: "Stages that this runner may run at once."})
	m.full = f.NewGauge(prometheus.GaugeOpts{Name: "full", Help: "1 while this runner has no room for a new stage, else 0."})
	m.running = f.NewGauge(prometheus.GaugeOpts{Name: "stages_running", Help: "Stages that this runner holds now."})
	m.waiting = f.NewGauge(prometheus.GaugeOpts{Name: "stages_waiting", Help: "Stages that this runner holds, and that wait for a quota."})
	m.capped = f.NewGauge(prometheus.GaugeOpts{Name: "stages_capped", Help: "Stages that this runner holds, and that wait for others of their repository to end."})
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "quota_wait_seconds", Help: "The longest wait for a quota that is going on now."}, m.maxQuotaWait)
	m.caches = counters(f, "caches_total", "Pods that mount a cache, by whether it was warm and why not.", cacheStateLabel.name, cacheCauseLabel.name)
	m.stages = counters(f, "stages_total", "Stages that ended, by result and reason.", resultLabel.name, reasonLabel.name)
}

func (m *Metrics) defineDelays(f promauto.Factory) {
	m.schedule = f.NewHistogram(prometheus.HistogramOpts{
		Name:    "pod_schedule_seconds",
		Help:    "Time that a stage's pod waited for a node.",
		Buckets: []float64{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 240, 480},
	})
	m.stepStart = f.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "step_start_seconds",
		Help:    "Time from a step's turn to its start, by the way it was started.",
		Buckets: []float64{0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 480},
	}, []string{wayLabel.name})
}

func (m *Metrics) defineUsage(f promauto.Factory) {
	m.usage = f.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "step_usage_ratio",
		Help:    "What a measured step used, divided by what it reserved. Memory leaves out page cache.",
		Buckets: []float64{0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 4, 10},
	}, []string{resourceLabel.name})
}

func (m *Metrics) defineTrouble(f promauto.Factory) {
	m.retries = counters(f, "pod_retries_total", "Pods that were replaced before any step began, by reason.", reasonLabel.name)
	m.orphans = counter(f, "orphans_removed_total", "Pods that were removed because no runner held them.")
	m.takeovers = counter(f, "stages_taken_over_total", "Stages that this runner carried on for another.")
	m.apiErrors = counters(f, "api_errors_total", "Failed requests, by API and HTTP status (0: no answer).", apiLabel.name, codeLabel.name)
}

func counter(f promauto.Factory, name, help string) prometheus.Counter {
	return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
}

func counters(f promauto.Factory, name, help string, labels ...string) *prometheus.CounterVec {
	return f.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}
