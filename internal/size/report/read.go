package report

import (
	"context"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
)

// Source is the stored history, as a store.Store gives it.
type Source interface {
	Each(ctx context.Context, visit func(*history.Pipeline)) ([]store.Unreadable, error)
	Read(ctx context.Context, key history.Key) (*history.Pipeline, error)
}

// Build reads the history once, and answers the query.
func Build(ctx context.Context, source Source, q Query) (*Report, error) {
	r := newRanking(q)
	unreadable, err := source.Each(ctx, r.add)
	if err != nil {
		return nil, err
	}
	unreadable = slices.DeleteFunc(unreadable, func(u store.Unreadable) bool { return !q.covers(repoOf(u.Key)) })
	r.report.unreadable = len(unreadable)
	return r.finish(), nil
}

// Detail is one step's row, with the runs that it is judged by.
type Detail struct {
	Row   *Row
	Since time.Time
	// Runs has the oldest first, and may begin before Since.
	Runs []history.Run
	// BuildURL gives a build's page on the Drone server, or "".
	BuildURL func(build int64) string
}

// Find gives the detail of a step in the query's repository, or nil if it has no history.
func Find(ctx context.Context, source Source, q Query, pipeline, platform, step string) (*Detail, error) {
	key := history.Key{Repo: q.Repo, Pipeline: pipeline, Platform: platform}
	if key.Repo == noRepo {
		key.Repo = ""
	}
	p, err := source.Read(ctx, key)
	if p == nil {
		return nil, err
	}
	i := slices.IndexFunc(p.Steps, func(s history.StepHistory) bool { return s.Name == step })
	if i < 0 {
		return nil, nil
	}
	return &Detail{Row: stepRow(p, &p.Steps[i], q.start(), q.Prices), Since: q.start(), Runs: p.Steps[i].Runs, BuildURL: p.BuildURL}, nil
}
