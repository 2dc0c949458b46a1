package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// podTotals weigh what pods reserved, and what their steps used, by time.
type podTotals struct{ cpuReserved, cpuUsed, memoryReserved, memoryUsed *prometheus.CounterVec }

func newPodTotals(f promauto.Factory, prefix string, labels ...string) podTotals {
	return podTotals{
		cpuReserved:    counters(f, prefix+"_cpu_reserved_core_seconds_total", "CPU that the pods of ended stages reserved, times how long they held it.", labels...),
		cpuUsed:        counters(f, prefix+"_cpu_used_core_seconds_total", "CPU time that the steps of ended stages used.", labels...),
		memoryReserved: counters(f, prefix+"_memory_reserved_byte_seconds_total", "Memory that the pods of ended stages reserved, times how long they held it.", labels...),
		memoryUsed:     counters(f, prefix+"_memory_used_byte_seconds_total", "Memory that the steps of ended stages used, times how long they ran.", labels...),
	}
}

// add drops a resource whose figures cannot be true: one NaN would spoil a counter until the next restart.
func (p podTotals) add(reserved, used quantity.OverTime, values ...string) {
	if isAmount(reserved.CoreSeconds) && isAmount(used.CoreSeconds) {
		p.cpuReserved.WithLabelValues(values...).Add(reserved.CoreSeconds)
		p.cpuUsed.WithLabelValues(values...).Add(used.CoreSeconds)
	}
	if isAmount(reserved.ByteSeconds) && isAmount(used.ByteSeconds) {
		p.memoryReserved.WithLabelValues(values...).Add(reserved.ByteSeconds)
		p.memoryUsed.WithLabelValues(values...).Add(used.ByteSeconds)
	}
}

// StageUsed records what the pod of a stage that has ended reserved and used. The owner
// is that of its repository, and the result and the reason are as for StageEnded.
func (m *Metrics) StageUsed(owner, result, reason string, reserved, used quantity.OverTime) {
	if m == nil {
		return
	}
	m.pods.add(reserved, used)
	m.owners.record(owner, result, reason, reserved, used)
}
