package stage

import (
	"fmt"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// noteAttempt opens each log of a rerun. The lead's also says what happened, and what the new pod does about it.
func noteAttempt(log *steplog.Writer, rerun record.Rerun, sizes sizing.Result, isLead bool) {
	if !rerun.IsRerun() {
		return
	}
	heading, loss := fmt.Sprintf("This is attempt %d of %d", rerun.Attempt(), rerun.Attempts()), rerun.LastLoss()
	if !isLead {
		log.Note(heading + ".")
		return
	}
	log.Note(fmt.Sprintf("%s, in a new pod with an empty workspace. Attempt %d was cut short: %s", heading, rerun.Attempt()-1, loss.Cause))
	log.Note(describeRaise(loss.Cost, sizes))
}

func describeRaise(cost *record.Cost, sizes sizing.Result) string {
	if cost == nil || cost.Lacked == "" || len(sizes.Steps) == 0 {
		return ""
	}
	was, now := cost.Total.Get(cost.Lacked), sizes.Total.Get(cost.Lacked)
	asks := fmt.Sprintf("The new pod asks for %s of %s", quantity.FormatBytes(now), cost.Lacked.Noun())
	switch {
	case was == 0:
		return asks + ", and the last asked for none."
	case now > was:
		return fmt.Sprintf("%s, and the last asked for %s.", asks, quantity.FormatBytes(was))
	case cost.Lacked == quantity.Memory && slices.ContainsFunc(cost.Evicted, func(step record.Evicted) bool { return !sizes.IsStillTooSmall(step.Name) }):
		return asks + ", which has room for more than the last attempt used."
	default:
		return asks + ", no more than the last: a step's request ends at its limit, at the operator's maximum, and at what a node can hold."
	}
}
