package report

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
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
	return &Detail{Row: stepRow(p, &p.Steps[i], q.start(), q.Prices), Since: q.start(), Runs: p.Steps[i].Runs}, nil
}

// Problem says why there is nothing to report, and what to do about it.
type Problem struct{ Cause, Cure string }

func (p Problem) String() string { return p.Cause + " " + p.Cure }

// WhyFailed words an error of Build or Find for the runner's operator.
func WhyFailed(err error, settings *config.Config) Problem {
	switch {
	case errors.Is(err, store.ErrNoNamespace):
		return Problem{"The history has no place to be kept.", "Each stage has a namespace of its own, so set DRONE_STATE_NAMESPACE to one that lasts."}
	case apierrors.IsForbidden(err):
		return Problem{"The runner has no permission to keep a history.", fmt.Sprintf(
			"Let its service account get, list, watch, create, update and delete configmaps in the namespace %q.", settings.StateNamespace())}
	}
	return Problem{"The history cannot be read.", fmt.Sprintf("The error is: %v.", err)}
}

// WhyEmpty explains a report that has no rows.
func (r *Report) WhyEmpty(settings *config.Config) Problem {
	switch {
	case r.Pipelines > 0:
		return Problem{"No step ran in this period.", "Its builds ended before their first step. The ranking by repository has their failures."}
	case r.unreadable > 0:
		return Problem{"The history of " + Counted(r.unreadable, "pipeline") + " cannot be read.", "The history command says why."}
	case r.covered == 0 && r.stored > 0:
		return Problem{"Nothing of this name has a history.", "Check its spelling. A repository is named with its owner, as in acme/shop."}
	case settings.Resources.Learn == sizing.Off:
		return Problem{"Learning is off, so no history is kept.", "Remove DRONE_RESOURCE_LEARN from the runner. To record what builds use and change no pod, set DRONE_RESOURCE_LEARN=show."}
	case r.covered > 0:
		return Problem{"No build ended in this period.", "There is an older history: choose a longer period."}
	}
	return Problem{"There is no history yet.", fmt.Sprintf(
		"A pipeline shows here when one of its builds has ended. The history is read from the namespace %q. DRONE_STATE_NAMESPACE names another.", settings.StateNamespace())}
}
