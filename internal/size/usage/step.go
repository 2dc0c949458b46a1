package usage

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Step is a step that has ended.
type Step struct {
	Sized sizing.Sized
	Use   need.Use
	Run   need.Run
}

// describe writes what the step was seen to need of a resource, or "" if that was not measured.
func (s Step) describe(r quantity.Resource) string {
	reading := s.Run.Reading(r)
	switch {
	case reading.Amount < 0:
		return ""
	case reading.IsLowerBound():
		return "at least " + r.About(reading.Amount)
	default:
		return r.About(reading.Amount)
	}
}

// isBrief reports whether the step was over so soon that what it left unused is not worth a line in its log.
func (s Step) isBrief() bool { return s.Use.Elapsed < (2 * time.Second).Milliseconds() }
