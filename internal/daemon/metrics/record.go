package metrics

import (
	"math"
	"strconv"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// SetCapacity records how many stages the runner may run at once.
func (m *Metrics) SetCapacity(n int) {
	if m != nil {
		m.capacity.Set(float64(n))
	}
}

// SetFull records whether the runner lacks room for a new stage.
func (m *Metrics) SetFull(full bool) {
	switch {
	case m == nil:
	case full:
		m.full.Set(1)
	default:
		m.full.Set(0)
	}
}

// Waits describes the stages that a runner holds back.
type Waits struct {
	// ForQuota and ForRepo count those that wait for a quota, and for others of their repository.
	ForQuota, ForRepo int
	// Since is when the longest of the waits for a quota began.
	Since time.Time
}

// SetWaiting records the stages that wait now.
func (m *Metrics) SetWaiting(w Waits) {
	if m == nil {
		return
	}
	m.waiting.Set(float64(w.ForQuota))
	m.capped.Set(float64(w.ForRepo))
	if w.ForQuota == 0 {
		m.queuedSince.Store(nil)
	} else {
		m.queuedSince.Store(&w.Since)
	}
}

// maxQuotaWait is worked out at each scrape, so that an alert sees a wait while it lasts.
func (m *Metrics) maxQuotaWait() float64 {
	if since := m.queuedSince.Load(); since != nil {
		return seconds(time.Since(*since))
	}
	return 0
}

// StageStarted counts a stage as running, whether it is new or taken over.
// Each call needs one call of StageEnded.
func (m *Metrics) StageStarted() {
	if m != nil {
		m.running.Inc()
	}
}

// StageEnded counts a started stage's end. The result is success, failure,
// error, killed or handed_over; the reason is a failure's name, or "none".
func (m *Metrics) StageEnded(result, reason string) {
	if m == nil {
		return
	}
	m.running.Dec()
	m.stages.WithLabelValues(resultLabel.bound(result), reasonLabel.bound(reason)).Inc()
}

// Scheduled records how long a pod waited for a node.
func (m *Metrics) Scheduled(wait time.Duration) {
	if m != nil {
		m.schedule.Observe(seconds(wait))
	}
}

// StepStarted records the time from a step's turn to its start. The way is
// first, gate or late.
func (m *Metrics) StepStarted(way string, delay time.Duration) {
	if m != nil {
		m.stepStart.WithLabelValues(wayLabel.bound(way)).Observe(seconds(delay))
	}
}

// StepUsed records a step's mean CPU and its highest memory, without page cache, as parts of what it reserved.
func (m *Metrics) StepUsed(reserved quantity.Amounts, use need.Use) {
	if m == nil {
		return
	}
	observe := func(r quantity.Resource, used int64) {
		if used >= 0 && reserved.Get(r) > 0 {
			m.usage.WithLabelValues(string(r)).Observe(float64(used) / float64(reserved.Get(r)))
		}
	}
	observe(quantity.CPU, use.MeanCPU())
	observe(quantity.Memory, use.Memory)
}

// Retried counts a pod that was replaced, by the name of its failure.
func (m *Metrics) Retried(reason string) {
	if m != nil {
		m.retries.WithLabelValues(reasonLabel.bound(reason)).Inc()
	}
}

// OrphanRemoved counts a pod that was removed because no runner held it.
func (m *Metrics) OrphanRemoved() {
	if m != nil {
		m.orphans.Inc()
	}
}

// TakenOver counts a stage that this runner carries on for another.
func (m *Metrics) TakenOver() {
	if m != nil {
		m.takeovers.Inc()
	}
}

// APIError counts a failed request to "kubernetes" or "drone" by its HTTP
// status, which is 0 where no answer came.
func (m *Metrics) APIError(api string, code int) {
	if m != nil {
		m.apiErrors.WithLabelValues(apiLabel.bound(api), codeLabel.bound(strconv.Itoa(code))).Inc()
	}
}

// seconds is never negative, though two machines' clocks may differ.
func seconds(d time.Duration) float64 { return max(d, 0).Seconds() }

func isAmount(x float64) bool { return x >= 0 && !math.IsInf(x, 0) }
