package stage

import (
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// current is what all performers read of a stage. The loop sets the state, and the planner what was compiled.
// Work in the background may use only the masker.
type current struct {
	state schedule.State
	log   *logrus.Entry
	// details is nil unless the stage's repository and build are known.
	details *intake.Job
	// input is nil if the stage cannot be compiled again.
	input *compiler.Input
	plan  *plan.Plan
	// withheld says why the steps' own output is not shown, or is empty.
	withheld string
	masker   atomic.Pointer[steplog.Masker]
}

func newCurrent(state schedule.State, log *logrus.Entry) *current {
	c := &current{state: state, plan: &plan.Plan{}, log: log}
	c.masker.Store(steplog.NewMasker(nil))
	return c
}

// masked gives the failure in err, if err is not nil, with its secrets hidden.
func (c *current) masked(err error) *failure.Failure {
	if err == nil {
		return nil
	}
	return failure.From(err, failure.Cluster).Masked(c.masker.Load().Hide)
}

// explainer gives a function for the background that masks a failure, and adds what the plan's sizes say of it.
func (c *current) explainer() func(*failure.Failure) *failure.Failure {
	sizes := c.plan.Sizes
	return func(fault *failure.Failure) *failure.Failure { return c.masked(fault).WithSizes(sizes) }
}
