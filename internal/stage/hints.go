package stage

import (
	"fmt"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/quantity"
)

func (s *Stage) withSizes(fault *failure.Failure) *failure.Failure {
	if sizes := s.plan.Sizes; (fault.Reason == failure.Quota || fault.Reason == failure.Unschedulable) && sizes.PeakIsSmaller() {
		fault.Cure = fmt.Sprintf("With resources: {reserve: peak} the pod would ask for cpu %s, memory %s. %s",
			quantity.FormatCPU(sizes.Peak.CPU), quantity.FormatBytes(sizes.Peak.Memory), fault.Cure)
	}
	return fault
}
