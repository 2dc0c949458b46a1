package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// nodeWaits shows a queue for nodes while it lasts, which a histogram of finished waits cannot.
type nodeWaits struct {
	mu sync.Mutex
	// since has when each wait began, by the stage's ID.
	since map[int64]time.Time
}

func (w *nodeWaits) define(f promauto.Factory) {
	w.since = map[int64]time.Time{}
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "node_wait_seconds", Help: "The longest wait for a node that is going on now."}, w.longest)
}

func (w *nodeWaits) longest() (longest float64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, since := range w.since {
		longest = max(longest, seconds(time.Since(since)))
	}
	return longest
}

// SetNodeWait records whether a stage waits for a node.
func (m *Metrics) SetNodeWait(stage int64, waits bool) {
	if m == nil {
		return
	}
	w := &m.waits
	w.mu.Lock()
	defer w.mu.Unlock()
	if !waits {
		delete(w.since, stage)
	} else if w.since[stage].IsZero() {
		w.since[stage] = time.Now()
	}
}
