package pipeline

import (
	"errors"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// readTimeout reads a step's timeout, or a policy's default for it, where 0 and false stand for none.
// It returns nil for a blank. A bare number is an error: it is minutes in some CI systems, and seconds in others.
func readTimeout(n yamldoc.Node) (*time.Duration, error) {
	switch {
	case isBlank(n):
		return nil, nil
	case isNo(n):
		return new(time.Duration(0)), nil
	case n.IsScalar():
		if timeout, ok := quantity.ParseDuration(n.Text()); ok {
			return &timeout, nil
		}
	}
	return nil, errors.New("write a time with its unit (s, m, h or d), such as 90s, 10m or 1h30m")
}

// DecodeTimeout reads a policy's default. Steps would run unbounded if one that cannot be read were ignored.
func DecodeTimeout(n yamldoc.Node) *time.Duration {
	timeout, err := readTimeout(n)
	if err != nil {
		n.Errorf("cannot be read; %v", err)
	}
	return timeout
}

// decodeStepTimeout only notes a value that it cannot read, as files with this key have always run. The stage's timeout still holds.
func decodeStepTimeout(n node) *time.Duration {
	timeout, err := readTimeout(n)
	if err != nil {
		n.Notef("has no effect; %v", err)
	}
	return timeout
}

func decodeRetries(n node) int {
	count, isCount := tryCount(n)
	switch {
	case isBlank(n), isNo(n):
	case isCount:
		return count
	default:
		n.Notef("has no effect; write how many times the commands may run again after a failure, as in \"retries: 2\"")
	}
	return 0
}

// dropUnusableTimeoutAndRetries warns of a timeout or retries that cannot hold for the step, and takes them away.
func (s *Step) dropUnusableTimeoutAndRetries(step node) {
	if s.Detach && s.Timeout != nil && *s.Timeout > 0 {
		step.Get("timeout").Notef("has no effect on a service or a detached step, which runs until the stage ends; ready.timeout bounds the wait for it")
		s.Timeout = nil
	}
	switch {
	case s.Retries == 0:
	case s.Detach:
		step.Get("retries").Notef("has no effect on a service or a detached step")
		s.Retries = 0
	case len(s.Commands)+len(s.Entrypoint) == 0:
		step.Get("retries").Notef("has no effect on a plugin or another step without commands, as its container runs only once; " +
			"\"rerun: 2\" on the pipeline runs the stage again if the cluster takes its pod away")
		s.Retries = 0
	}
}
