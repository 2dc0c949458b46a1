package stage

import (
	"sync"

	"golang.org/x/sync/semaphore"
)

// slots is one stage's share of DRONE_RUNNER_MAX_PROCS.
type slots struct {
	all *semaphore.Weighted

	mu sync.Mutex
	// spare counts the slots that were granted, and that no step has yet.
	spare  int64
	closed bool
}

// grant keeps a slot that has been acquired, unless the stage has ended.
func (s *slots) grant() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		s.all.Release(1)
		return
	}
	s.spare++
}

// use passes a spare slot to a step, which has to release it.
func (s *slots) use() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spare--
}

func (s *slots) free() {
	s.use()
	s.all.Release(1)
}

func (s *slots) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.all.Release(s.spare)
}
