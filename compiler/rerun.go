package compiler

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// allowReruns decides how often the stage may run again, and which steps rule that out.
func allowReruns(d *draft) error {
	own, maxReruns := d.Pipeline.Reruns, d.Config.Engine.MaxReruns
	wanted := *cmp.Or(own, d.policy().Reruns, new(0))
	if own != nil && wanted > maxReruns {
		d.warnf("%s", d.Pipeline.Place.Problem("rerun", "rerun: %d is lowered to %d, the most that the runner's DRONE_ENGINE_MAX_RERUNS allows", wanted, maxReruns))
	}
	d.plan.Reruns = min(wanted, maxReruns)
	if d.attempt() > d.plan.Reruns {
		return nil
	}
	// Whoever wrote the pipeline has not asked for this, and so has not marked its deployments.
	d.plan.Cautious = own == nil && slices.Contains([]string{drone.EventPromote, drone.EventRollback, drone.EventTag}, d.Build.Event)
	for _, s := range d.steps {
		s.Once = !*cmp.Or(s.source.Rerun, new(s.isClone || !d.plan.Cautious))
	}
	return nil
}

func (in Input) attempt() int { return max(in.Attempt, 1) }

// rerunVariables are set only where there can be a second attempt.
func (d *draft) rerunVariables() map[string]string {
	return onlyIf(d.plan.Reruns > 0 || d.Attempt > 1, map[string]string{plan.EnvAttempt: strconv.Itoa(d.attempt())})
}
