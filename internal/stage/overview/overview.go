// Package overview lists the stages that wait, that run and that have lately ended, for the
// runner's pages and the stages command. The first two come from the records on Leases and
// pods, and the last from the history, so every replica gives the same. It writes nothing.
package overview

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

// MaxRecent is below the number of pipelines whose stages the history caches, so that loading a list again costs no request.
const MaxRecent = 200

// Query chooses stages.
type Query struct {
	// Repo is empty for all.
	Repo string
	// Failed leaves out the recent stages that passed or were cancelled.
	Failed bool
	// Recent is how many of those to give, up to MaxRecent.
	Recent int
}

// Overview is where the stages stand at one moment.
type Overview struct {
	Now time.Time `json:"now"`
	// Waiting has the longest wait first, Running the oldest stage, and Recent the last to end.
	Waiting []summary.Stage `json:"waiting"`
	Running []summary.Stage `json:"running"`
	Recent  []summary.Stage `json:"recent"`
	// HasMore means that a larger Query.Recent would give more.
	HasMore bool `json:"has_more"`
	// Gaps say which stages may be missing, and why.
	Gaps []report.Problem `json:"-"`
}

// Lookup is the answer about one stage.
type Lookup struct {
	Now time.Time
	// Stage is nil if it was not found.
	Stage *summary.Stage
	// Gaps say why it may not have been, and LiveGaps why one that has not ended may be out of date.
	Gaps, LiveGaps []report.Problem
}

// Live is the stages that have not ended, in no order.
type Live struct {
	Stages []summary.Stage
	Gaps   []report.Problem
}

// Source has stages. A Watch is one for a daemon, and a Listing for a command.
type Source interface {
	Live(ctx context.Context, now time.Time) Live
	// Ended gives at least the last count stages that are wanted, in no order.
	Ended(ctx context.Context, count int, wanted Filter) ([]summary.Stage, []report.Problem)
}

// Filter chooses among stages that have ended. The repository is named as the history stores it.
type Filter func(repo string, mark summary.Mark) bool

// List gives all stages that wait or run, and the latest of the others.
func List(ctx context.Context, source Source, q Query, now time.Time) Overview {
	live := source.Live(ctx, now)
	o := Overview{Now: now.UTC(), Waiting: []summary.Stage{}, Running: []summary.Stage{}}
	for _, stage := range withoutEnded(ctx, source, live.Stages) {
		switch {
		case q.Repo != "" && stage.Repo != q.Repo:
		case stage.Wait != nil:
			o.Waiting = append(o.Waiting, stage)
		default:
			o.Running = append(o.Running, stage)
		}
	}
	slices.SortFunc(o.Waiting, func(a, b summary.Stage) int {
		return cmp.Or(a.Wait.Since.Compare(b.Wait.Since), cmp.Compare(a.ID, b.ID))
	})
	slices.SortFunc(o.Running, func(a, b summary.Stage) int { return cmp.Or(a.Accepted.Compare(b.Accepted), cmp.Compare(a.ID, b.ID)) })

	count, wantedRepo := min(q.Recent, MaxRecent), storedName(q.Repo)
	recent, gaps := source.Ended(ctx, count+1, func(repo string, mark summary.Mark) bool {
		return (q.Repo == "" || repo == wantedRepo) && (!q.Failed || mark.Outcome.IsFailure())
	})
	slices.SortFunc(recent, summary.LatestFirst)
	recent = slices.CompactFunc(recent, summary.Stage.Is)
	o.Recent, o.HasMore = append([]summary.Stage{}, recent[:min(len(recent), count)]...), len(recent) > count && count < MaxRecent
	o.Gaps = slices.Concat(live.Gaps, gaps)
	return o
}

// withoutEnded drops the stages whose record only outlasts them while their pod is removed.
func withoutEnded(ctx context.Context, source Source, live []summary.Stage) []summary.Stage {
	isLive := map[int64]bool{}
	for _, stage := range live {
		isLive[stage.ID] = true
	}
	ended, _ := source.Ended(ctx, len(live), func(_ string, mark summary.Mark) bool { return isLive[mark.ID] })
	return slices.DeleteFunc(live, func(stage summary.Stage) bool { return slices.ContainsFunc(ended, stage.Is) })
}

// Find looks for the stage that has an ID on the Drone server. Where a new database has used the ID again, it gives the later stage.
func Find(ctx context.Context, source Source, id int64, now time.Time) Lookup {
	live := source.Live(ctx, now)
	ended, gaps := source.Ended(ctx, 1, func(_ string, mark summary.Mark) bool { return mark.ID == id })
	found := Lookup{Now: now.UTC(), Gaps: slices.Concat(live.Gaps, gaps), LiveGaps: live.Gaps}
	i := slices.IndexFunc(live.Stages, func(stage summary.Stage) bool { return stage.ID == id })
	switch {
	case i >= 0 && !slices.ContainsFunc(ended, live.Stages[i].Is):
		found.Stage = &live.Stages[i]
	case len(ended) > 0:
		found.Stage = new(slices.MinFunc(ended, summary.LatestFirst))
	}
	return found
}

func storedName(repo string) string { return history.Key{Repo: repo}.Stored().Repo }
