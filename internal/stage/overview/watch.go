package overview

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

// answerWithin is how long a page waits for the API server, before it shows what is known without it.
const answerWithin = 3 * time.Second

// Watch is the Source of a daemon, which has nearly everything in memory from the watches that it keeps anyway.
type Watch struct {
	Settings *config.Config
	Leases   *lease.Issuer
	History  *store.Store
	Own      *Own
	// Traces gives the records of each stage, as they were last seen.
	Traces func() []lease.Traces
}

// Live makes one request.
func (w Watch) Live(ctx context.Context, now time.Time) (live Live) {
	isCurrent := w.apiAnswers(ctx)
	if !isCurrent {
		live.Gaps = append(live.Gaps, report.Problem{
			Cause: "The Kubernetes API server is slow or away.",
			Cure:  fmt.Sprintf("It has not answered within %s, so this page shows what the runner last knew.", answerWithin),
		})
	}
	if w.Leases.Objects() == nil {
		live.Gaps = append(live.Gaps, report.Problem{
			Cause: "A stage that has no pod yet shows only on the replica that holds it.", Cure: w.cure(kube.UseLeases),
		})
	}
	live.Stages = w.Own.live()
	own := len(live.Stages)
	for _, traces := range w.Traces() {
		stage := summaryOf(traces, w.Leases.Length, now, isCurrent)
		i := slices.IndexFunc(live.Stages[:own], func(held summary.Stage) bool { return held.ID == stage.ID })
		if i < 0 {
			live.Stages = append(live.Stages, stage)
		} else {
			live.Stages[i].Node = stage.Node
		}
	}
	return live
}

// apiAnswers tells a quiet watch from one that is cut off. It asks for a pod that does not exist, which every Role allows.
func (w Watch) apiAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	namespace := append(w.Settings.NamedNamespaces(), metav1.NamespaceDefault)[0]
	_, err := w.Leases.Client.Core.Pods(namespace).Get(ctx, "drone-none", metav1.GetOptions{})
	return !kube.IsTransient(err)
}

// cure says how the runner gets something that it keeps in its state namespace.
func (w Watch) cure(permission kube.Permission) string {
	if w.Settings.StateNamespace() == "" {
		return "Set DRONE_STATE_NAMESPACE to a namespace that lasts."
	}
	return fmt.Sprintf("Let the runner %s in the namespace %q.", permission, w.Settings.StateNamespace())
}

// Ended falls back on what this runner has seen since its start.
func (w Watch) Ended(ctx context.Context, count int, wanted Filter) ([]summary.Stage, []report.Problem) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	stored, err := readHistory(ctx, w.History, count, wanted)
	own := w.Own.ended(wanted)

	const onlyOwn = "Recent stages are only those that this replica has run since its start."
	var gap report.Problem
	switch {
	case w.History.IsOff():
		gap = report.Problem{Cause: onlyOwn, Cure: w.cure(kube.UseHistory)}
	case !w.History.IsListed() && w.Settings.Resources.Learn == sizing.Off:
		gap = report.Problem{Cause: onlyOwn, Cure: "Learning is off. With DRONE_RESOURCE_LEARN=show, the history keeps them and no pod changes."}
	case !w.History.IsListed():
		gap = report.Problem{Cause: "Recent stages may be missing.", Cure: "The runner is still reading the history."}
	case err != nil:
		gap = report.Problem{Cause: "Some recent stages are missing.", Cure: "The API server did not give their history in time. Reload the page in a moment."}
	case len(own) > 0:
		gap = report.Problem{Cause: "Some recent stages show only on the replica that ran them.", Cure: "Learning is off for their pipeline, or the runner's log says why their history was not written."}
	default:
		return stored, nil
	}
	return append(stored, own...), []report.Problem{gap}
}
