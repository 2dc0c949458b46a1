package daemon

import "sync"

// slots has the stages that this process holds.
type slots struct {
	capacity int

	mu    sync.Mutex
	held  map[int64]bool
	freed chan struct{}
}

func newSlots(capacity int) *slots {
	return &slots{capacity: capacity, held: map[int64]bool{}, freed: make(chan struct{})}
}

// room reports whether a new stage fits, and gives a channel that is closed when one leaves.
func (s *slots) room() (fits bool, freed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.held) < s.capacity, s.freed
}

// take fails only for a stage that is held already. One that is taken over has
// its pod, so it may pass the capacity.
func (s *slots) take(stage int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	was := s.held[stage]
	s.held[stage] = true
	return !was
}

func (s *slots) free(stage int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.held, stage)
	close(s.freed)
	s.freed = make(chan struct{})
}

func (s *slots) holds(stage int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[stage]
}

func (s *slots) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.held)
}
