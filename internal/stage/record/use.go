package record

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// Use is what a step used, so that a successor can add the whole stage to the history.
type Use = need.Use

// UseOf records a sample, which may be nil.
func UseOf(sample *usage.Sample) *Use {
	if sample == nil {
		return nil
	}
	return new(sample.Use())
}
