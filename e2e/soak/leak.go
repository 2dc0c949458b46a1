package main

import (
	"fmt"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// use is what an idle daemon holds.
type use struct{ goroutines, files, heapMiB float64 }

func (u use) String() string {
	return fmt.Sprintf("%.0f goroutines, %.0f open files, %.1f MiB of heap", u.goroutines, u.files, u.heapMiB)
}

// exceeds leaves room for connections that are kept for reuse, and for caches.
func (u use) exceeds(before use) bool {
	return u.goroutines > before.goroutines+10 || u.files > before.files+10 || u.heapMiB > before.heapMiB+2
}

// idleUse takes the least of many readings. A reading needs goroutines and memory
// of its own, and so also brings about the collections that it waits for.
func (s *soak) idleUse() use {
	const collections = "go_gc_duration_seconds_count"
	s.h.Until("the daemon to be idle", func() bool { return s.daemon.Metric("drone_runner_stages_running") == 0 })
	lowest := s.use()
	for enough := s.daemon.Metric(collections) + 6; s.daemon.Metric(collections) < enough; {
		now := s.use()
		lowest = use{min(lowest.goroutines, now.goroutines), min(lowest.files, now.files), min(lowest.heapMiB, now.heapMiB)}
	}
	return lowest
}

func (s *soak) use() use {
	return use{s.daemon.Metric("go_goroutines"), s.daemon.Metric("process_open_fds"), s.daemon.Metric("go_memstats_heap_alloc_bytes") / (1 << 20)}
}

// checkNoLeak gives idle connections the time to close.
func (s *soak) checkNoLeak(before use) {
	after := s.idleUse()
	for deadline := time.Now().Add(dronetest.Patience); after.exceeds(before) && time.Now().Before(deadline); after = s.idleUse() {
		time.Sleep(5 * time.Second)
	}
	fmt.Printf("idle, after a warm-up:     %v\nidle, after %4.0f stages:   %v\n", before, s.daemon.Metric("drone_runner_stages_total"), after)
	if after.exceeds(before) {
		s.t.Errorf("the idle daemon holds more than it did after the warm-up")
	}
}
