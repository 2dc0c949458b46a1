package compiler

import (
	"cmp"
	"time"
)

// setTimeoutsAndRetries gives each step its timeout and its retries.
func setTimeoutsAndRetries(d *draft) error {
	for _, s := range d.steps {
		own, retries, maxRetries := s.source.Timeout, s.source.Retries, d.Config.Engine.MaxRetries
		// The policy's default spares the clone step, which has no key to raise it, and services, which run until the stage ends.
		timeout := *cmp.Or(own, onlyIf(isRegular(s), d.policy().StepTimeout), new(time.Duration(0)))
		switch {
		case timeout == 0 && retries == 0:
			continue
		case d.usesTmate():
			s.warnf("the step has no timeout and no retries in a debug build, so that a session can open at its first failure, and last")
			continue
		case retries > 0 && d.onWindows():
			s.warnf("%s", s.errorf("retries", "retries has no effect on Windows"))
			maxRetries = 0
		case retries > maxRetries:
			s.warnf("%s", s.errorf("retries", "retries: %d is lowered to %d, the most that the runner's DRONE_ENGINE_MAX_RETRIES allows", retries, maxRetries))
		}
		// The launcher counts whole seconds, and no step outlives its pod.
		s.Timeout = (min(timeout, d.podDeadline()) + time.Second - 1).Truncate(time.Second)
		s.TimeoutIsDefault, s.Retries = own == nil && timeout > 0, min(retries, maxRetries)
	}
	return nil
}
