package stage

import "sync"

// procs counts the steps that run in all stages, for DRONE_RUNNER_MAX_PROCS.
// Services do not count, since steps wait for them and they wait for the steps.
type procs struct {
	mu      sync.Mutex
	running int
	freed   chan struct{}
}

// take counts a step, unless limit of them run. Zero is no limit. After a
// refusal, it gives a channel that is closed when one of them ends.
func (p *procs) take(limit int) (ok bool, freed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if limit == 0 || p.running < limit {
		p.running++
		return true, nil
	}
	if p.freed == nil {
		p.freed = make(chan struct{})
	}
	return false, p.freed
}

func (p *procs) free() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running--; p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
}
