package metrics

import (
	"fmt"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// otherOwners stands for the owners beyond the bound. Unlike "other", no Git host allows it as a name.
const otherOwners = "(other)"

// owners has the series by team. They have names of their own, so that those of the whole runner keep their labels.
type owners struct {
	pods             podTotals
	stages, failures *prometheus.CounterVec

	mu    sync.Mutex
	limit int
	known map[string]bool
}

func (o *owners) define(f promauto.Factory) {
	o.known = map[string]bool{}
	o.pods = newPodTotals(f, "owner", "owner")
	o.stages = counters(f, "owner_stages_total", "Stages that ended, by owner and result.", "owner", resultLabel.name)
	o.failures = counters(f, "owner_failures_total", "Stages that ended and did not pass, by owner and reason.", "owner", reasonLabel.name)
}

// SetOwners gives the first so many owners a label value each. With 0 there are no series by owner.
func (m *Metrics) SetOwners(limit int) {
	if m == nil {
		return
	}
	m.owners.mu.Lock()
	defer m.owners.mu.Unlock()
	m.owners.limit = limit
}

// OwnerSeen starts an owner's series at zero. Call it when a stage begins, so that Prometheus sees the rise at its end.
func (m *Metrics) OwnerSeen(owner string) {
	if m != nil {
		m.owners.admit(owner)
	}
}

// admit gives an owner's label value, or "" if there are no series by owner.
func (o *owners) admit(owner string) string {
	// Prometheus' client panics at a value that is not UTF-8.
	value := fmt.Sprintf("%.100s", strings.ToValidUTF8(owner, "\uFFFD"))
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.limit <= 0:
		return ""
	case o.known[value]:
		return value
	case value == "" || value == otherOwners || len(o.known) >= o.limit:
		value = otherOwners
	default:
		o.known[value] = true
	}
	o.startAtZero(value)
	return value
}

func (o *owners) startAtZero(value string) {
	o.pods.add(quantity.OverTime{}, quantity.OverTime{}, value)
	for _, result := range []string{"success", "failure", "error", "killed"} {
		o.stages.WithLabelValues(value, result)
	}
	for _, reason := range reasonLabel.values {
		if reason != "none" {
			o.failures.WithLabelValues(value, reason)
		}
	}
}

func (o *owners) record(owner, result, reason string, reserved, used quantity.OverTime) {
	value := o.admit(owner)
	if value == "" {
		return
	}
	o.pods.add(reserved, used, value)
	o.stages.WithLabelValues(value, resultLabel.bound(result)).Inc()
	if result != "success" {
		o.failures.WithLabelValues(value, reasonLabel.bound(reason)).Inc()
	}
}
