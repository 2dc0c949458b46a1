package compiler

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// allowReruns decides how often the stage may run again.
func allowReruns(d *draft) error {
	own, maxReruns := d.Pipeline.Reruns, d.Config.Engine.MaxReruns
	wanted := *cmp.Or(own, d.policy().Reruns, &maxReruns)
	if own != nil && wanted > maxReruns {
		d.warnf("%s", d.Pipeline.Place.Problem("rerun", "rerun: %d is lowered to %d, the most that the runner's DRONE_ENGINE_MAX_RERUNS allows", wanted, maxReruns))
	}
	d.plan.Reruns = min(wanted, maxReruns)
	return nil
}

// markRepeatable finds the steps that rule out a rerun, and those that are sure to end before any of them begins.
func markRepeatable(d *draft) error {
	if d.attempt() > d.plan.Reruns {
		return nil
	}
	hazards, err := stepHazards(d)
	if err != nil {
		return err
	}
	ofBuild := d.buildHazard()
	// A step's "rerun: true" would count for nothing if the clone before it ruled reruns out.
	hasException := slices.ContainsFunc(d.steps, func(s *step) bool { return isTrue(s.source.Rerun) })
	for i, s := range d.steps {
		switch own := s.source.Rerun; {
		case own != nil:
			s.Hazard = onlyIf(!*own, plan.RerunFalse)
		case d.Pipeline.Reruns != nil:
		case s.isClone:
			s.Hazard = onlyIf(!hasException, ofBuild)
		default:
			s.Hazard = cmp.Or(ofBuild, hazards[i])
		}
		s.Once = s.Hazard != ""
	}
	for _, s := range d.steps {
		s.Repeatable = s.When != plan.OnFailure && !slices.ContainsFunc(d.steps, s.isExposedTo)
	}
	return nil
}

// isExposedTo reports whether the other step can rule out a rerun before this one ends.
// One that runs only on failure comes when no rerun is left to rule out.
func (s *step) isExposedTo(other *step) bool {
	return other.Once && other.When != plan.OnFailure && (s.Detached || !other.ancestors.Has(s.Number))
}

func (in Input) buildHazard() plan.Hazard {
	if slices.Contains([]string{drone.EventTag, drone.EventPromote, drone.EventRollback}, in.Build.Event) {
		return plan.ReleaseBuild
	}
	return onlyIf(in.usesTmate(), plan.DebugBuild)
}

func (in Input) attempt() int { return max(in.Attempt, 1) }

// rerunVariables are set only where there can be a second attempt.
func (d *draft) rerunVariables() map[string]string {
	return onlyIf(d.plan.Reruns > 0 || d.Attempt > 1, map[string]string{plan.EnvAttempt: strconv.Itoa(d.attempt())})
}
