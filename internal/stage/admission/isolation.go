package admission

import "time"

// Isolate makes the ticket's stage the only one here that is suspected of crashing runners, for the
// given time at most. It reports false while another is. So a crash counts against one suspect, and not all.
func (t *Ticket) Isolate(limit time.Duration) (alone bool) {
	c := t.control
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.Now()
	if c.count(func(other *Ticket) bool { return now.Before(other.isolatedUntil) }) > 0 {
		return false
	}
	t.isolatedUntil = now.Add(limit)
	return true
}

// EndIsolation lets the next suspect in.
func (t *Ticket) EndIsolation() {
	t.control.mu.Lock()
	defer t.control.mu.Unlock()
	t.isolatedUntil = time.Time{}
}
