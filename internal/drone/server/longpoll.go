package server

import (
	"context"
	"time"
)

// No proxy's time limit is shorter than minPoll, and the server's own ends a poll before maxPoll.
const (
	minPoll = 900 * time.Millisecond
	maxPoll = 45 * time.Second
)

// pollEnd is how a long poll ended.
type pollEnd struct {
	err    error
	length time.Duration
}

// mayBeProxy reports whether the poll ended as it does at a proxy's time limit.
// A crash of the server looks the same, so the caller has to ping it.
func (e pollEnd) mayBeProxy() bool {
	return isDown(e.err) && !isEmptyPoll(e.err) && e.length >= minPoll && e.length <= maxPoll
}

// longPoll makes a request that the server holds open. An end that may be a proxy's time limit is not counted as an error.
func (c *rpc) longPoll(ctx context.Context, r request) pollEnd {
	began := time.Now()
	err := c.send(ctx, r)
	end := pollEnd{err: err, length: time.Since(began)}
	if !end.mayBeProxy() {
		c.count(err)
	}
	return end
}
