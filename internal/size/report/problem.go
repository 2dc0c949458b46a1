package report

import (
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Problem says why there is nothing to report, and what to do about it.
type Problem struct{ Cause, Cure string }

func (p Problem) String() string { return p.Cause + " " + p.Cure }

// WhyFailed words an error of Build or Find for the runner's operator.
func WhyFailed(err error, settings *config.Config) Problem {
	switch {
	case errors.Is(err, store.ErrNoNamespace):
		return Problem{"The history has no place to be kept.", "Each stage has a namespace of its own, so set DRONE_STATE_NAMESPACE to one that lasts."}
	case errors.Is(err, store.ErrMissingNamespace):
		return Problem{fmt.Sprintf("The namespace %q does not exist, so no history is kept.", settings.StateNamespace()), "Create it, or name another in DRONE_STATE_NAMESPACE."}
	case apierrors.IsForbidden(err): // also the answer for a namespace that does not exist, as it can have no Role
		return Problem{"The runner has no permission to keep a history.", fmt.Sprintf(
			"Let its service account get, list, watch, create, update and delete configmaps in the namespace %q, and check that this namespace exists.", settings.StateNamespace())}
	}
	return Problem{"The history cannot be read.", fmt.Sprintf("The error is: %v.", err)}
}

// WhyEmpty explains a report that has no rows.
func (r *Report) WhyEmpty(settings *config.Config) Problem {
	switch {
	case r.Pipelines > 0 && r.Rank == MostTime && r.Total.Time.Builds == 0:
		return Problem{"No build of this period has its time recorded.", "The runner records it from version 0.6.0 on, so the next build shows here."}
	case r.Pipelines > 0:
		return Problem{"No step ran in this period.", "Its builds ended before their first step. The ranking by repository has their failures."}
	case r.unreadable > 0:
		return Problem{"The history of " + Counted(r.unreadable, "pipeline") + " cannot be read.", "The history command says why."}
	case r.covered == 0 && r.stored > 0:
		return Problem{"Nothing of this name has a history.", "Check its spelling. A repository is named with its owner, as in acme/shop."}
	case settings.Resources.Learn == sizing.Off:
		return learningOff
	case r.covered > 0:
		return Problem{"No build ended in this period.", "There is an older history: choose a longer period."}
	}
	return Problem{"There is no history yet.", fmt.Sprintf(
		"A pipeline shows here when one of its builds has ended. The history is read from the namespace %q. DRONE_STATE_NAMESPACE names another.", settings.StateNamespace())}
}

var (
	learningOff  = Problem{"Learning is off, so no history is kept.", "Remove DRONE_RESOURCE_LEARN from the runner. To record what builds use and change no pod, set DRONE_RESOURCE_LEARN=show."}
	measuringOff = Problem{"Measuring is off, so what builds use is not recorded.", "Remove DRONE_ENGINE_MEASURE from the runner."}
)

// Gaps gives the settings that keep new builds, or their use, out of the history.
func Gaps(settings *config.Config) (gaps []Problem) {
	if settings.Resources.Learn == sizing.Off {
		gaps = append(gaps, learningOff)
	}
	if !settings.Engine.Measure {
		gaps = append(gaps, measuringOff)
	}
	return gaps
}

// Gaps leaves out the one that WhyEmpty gives.
func (r *Report) Gaps(settings *config.Config) []Problem {
	return slices.DeleteFunc(Gaps(settings), func(gap Problem) bool { return len(r.Rows) == 0 && gap == r.WhyEmpty(settings) })
}
