package stage

import (
	"context"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// shrink holds a release back until the record has its verdicts. If that write fails, the next release tries again.
func (s *Stage) shrink(ctx context.Context, release schedule.Release) {
	a := s.attempt
	a.release = release
	if release.Verdicts <= a.savedVerdicts {
		a.pod.Shrink(s.plan.Sizes, release.Progress)
		return
	}
	a.pod.Shrink(s.plan.Sizes, nil)
	if !a.pod.Releases() {
		return
	}
	// A successor goes by the Lease where there is one, and a write of the pod can delay a step.
	save := a.flush
	if s.lease.Standing().HasObject {
		save = s.lease.Renew
	}
	s.background(func() answer {
		if save(ctx) != nil {
			return nil
		}
		return func() schedule.Event {
			a.savedVerdicts = max(a.savedVerdicts, release.Verdicts)
			if s.attempt == a && a.release.Verdicts <= a.savedVerdicts {
				a.pod.Shrink(s.plan.Sizes, a.release.Progress)
			}
			return schedule.Changed{}
		}
	})
}
