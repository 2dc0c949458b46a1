package pipeline

import (
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// DecodeTimeout reads a step's timeout, or a policy's default for it, where 0 and false stand for none.
// It gives nil for a value that it cannot read, with a note, as files with this key have always run.
// A bare number is such a value: it is minutes in some CI systems, and seconds in others.
func DecodeTimeout(n yamldoc.Node) *time.Duration {
	if isBlank(n) {
		return nil
	}
	if allowed := readBool(n); allowed != nil && !*allowed {
		return new(time.Duration(0))
	}
	if n.IsScalar() {
		if timeout, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(n.Text(), " ", ""))); err == nil && timeout >= 0 {
			return &timeout
		}
	}
	n.Notef("has no effect; write a time with its unit, such as 90s, 10m or 1h30m")
	return nil
}

func decodeRetries(n node) int {
	quiet, asCount := n.Reporting()
	count := quiet.Count()
	switch allowed := readBool(n); {
	case isBlank(n), allowed != nil && !*allowed:
	case len(asCount.Errors) == 0:
		return count
	default:
		n.Notef("has no effect; write how many times the commands may run again after a failure, as in \"retries: 2\"")
	}
	return 0
}

// dropIdleTries warns of a timeout or retries that cannot hold for the step, and takes them away.
func (s *Step) dropIdleTries(step node) {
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
