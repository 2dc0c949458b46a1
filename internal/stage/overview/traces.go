package overview

import (
	"context"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// summaryOf goes by the record that a successor would. Unless the traces are current, a lease that has run out proves nothing.
func summaryOf(traces lease.Traces, leaseLength time.Duration, now time.Time, isCurrent bool) summary.Stage {
	latest := traces.Latest()
	recorded := latest.Lease.Until.Add(-leaseLength)
	stage := latest.State.Summary(recorded, now)
	stage.ID = latest.Lease.Stage // the state may be unreadable
	stage.Runner = latest.Lease.Holder[:max(strings.LastIndex(latest.Lease.Holder, "/"), 0)]
	if latest.Pod != nil {
		stage.Node = latest.Pod.Node
	}
	switch freeAt := traces.FreeAt(); {
	case freeAt.IsZero():
		stage.Status, stage.Wait = summary.Waiting, &summary.Wait{Kind: timeline.Takeover, Since: recorded.UTC(), Detail: "its runner has handed it over, and no other has taken it yet."}
	case isCurrent && freeAt.Before(now):
		stage.Status, stage.Wait = summary.Waiting, &summary.Wait{Kind: timeline.Takeover, Since: freeAt.UTC(), Detail: "its runner has stopped renewing its lease, and no other has taken it yet."}
	}
	return stage
}

func readHistory(ctx context.Context, histories *store.Store, count int, wanted Filter) ([]summary.Stage, error) {
	return histories.Recent(ctx, count, func(key history.Key, mark summary.Mark) bool { return wanted(key.Repo, mark) })
}
