package compiler

import (
	"cmp"
	"time"
)

// limitTries gives each step its timeout and its retries.
func limitTries(d *draft) error {
	for _, s := range d.steps {
		own, retries, most := s.source.Timeout, s.source.Retries, d.Config.Engine.MaxRetries
		// No key could raise the default for the clone step, and a service has no end of its own.
		timeout := *cmp.Or(own, onlyIf(isWork(s), d.policy().StepTimeout), new(time.Duration(0)))
		switch {
		case timeout == 0 && retries == 0:
			continue
		case d.debugging():
			s.warnf("the step has no timeout and no retries in a debug build, so that a session can open at its first failure, and last")
			continue
		case retries > 0 && d.onWindows():
			s.warnf("%s", s.errorf("retries", "retries has no effect on Windows"))
			most = 0
		case retries > most:
			s.warnf("%s", s.errorf("retries", "retries: %d is lowered to %d, the most that the runner's DRONE_ENGINE_MAX_RETRIES allows", retries, most))
		}
		// The launcher counts whole seconds, and no step outlives its pod.
		s.Timeout = (min(timeout, d.lifetime()) + time.Second - 1).Truncate(time.Second)
		s.TimeoutIsDefault, s.Retries = own == nil && timeout > 0, min(retries, most)
	}
	return nil
}
