package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// By is what a report ranks.
type By string

// The rankings.
const (
	ByOwner    By = "owner"
	ByRepo     By = "repo"
	ByPipeline By = "pipeline"
	ByStep     By = "step"
)

// Noun names one row.
func (b By) Noun() string {
	if b == ByRepo {
		return "repository"
	}
	return string(b)
}

// Rank is what a report ranks by.
type Rank string

// The orders.
const (
	MostWaste Rank = "waste"
	MostTime  Rank = "time"
)

// DefaultSince is the period of a report that names none.
const DefaultSince = "7d"

const day = 24 * time.Hour

// Query says what to report.
type Query struct {
	// By may be empty: see Ranking.
	By By
	// Rank is MostWaste if it is empty.
	Rank  Rank
	Now   time.Time
	Since time.Duration
	// Owner and Repo, if set, leave all others out.
	Owner, Repo string
	// Top bounds the rows, and the steps at risk. 0 is no bound.
	Top    int
	Prices Prices
}

// PricesOf gives the prices that the settings have.
func PricesOf(settings *config.Config) Prices {
	return Prices{CPU: settings.Report.CPUPrice, Memory: settings.Report.MemoryPrice}
}

// Check refuses an unknown ranking.
func (q Query) Check() error {
	if !slices.Contains([]By{"", ByOwner, ByRepo, ByPipeline, ByStep}, q.By) {
		return fmt.Errorf("%.64q is not a ranking: write owner, repo, pipeline or step", q.By)
	}
	if !slices.Contains([]Rank{"", MostWaste, MostTime}, q.Rank) {
		return fmt.Errorf("%.64q is nothing to rank by: write waste or time", q.Rank)
	}
	return nil
}

// Ranking is By, or else the level below what the query has narrowed the report to. Time is first of all a pipeline's.
func (q Query) Ranking() By {
	switch {
	case q.By != "":
		return q.By
	case q.Repo != "":
		return ByStep
	case q.Rank == MostTime:
		return ByPipeline
	case q.Owner != "":
		return ByRepo
	}
	return ByOwner
}

// start is that of the day in which the period begins, or of the first day that is kept.
func (q Query) start() time.Time {
	return q.Now.UTC().Add(-min(q.Since, history.KeptDays*day)).Truncate(day)
}

// noRepo stands for the repository of an exec that names none.
const noRepo = "(no repository)"

func repoOf(key history.Key) string { return cmp.Or(key.Repo, noRepo) }

func (q Query) covers(repo string) bool {
	return (q.Owner == "" || strings.EqualFold(q.Owner, OwnerOf(repo))) && (q.Repo == "" || strings.EqualFold(q.Repo, repo))
}

// OwnerOf gives a repository's user, organisation or group.
func OwnerOf(repo string) string {
	if i := strings.LastIndexByte(repo, '/'); i > 0 {
		return repo[:i]
	}
	return repo
}

// ParseSince reads a period such as 7d, 36h or "2 weeks".
func ParseSince(text string) (time.Duration, error) {
	since, ok := quantity.ParseDuration(text)
	switch {
	case !ok || since == 0:
		return 0, fmt.Errorf("%.64q is not a period: write one such as 36h, 7d or 2w", text)
	case since < time.Hour: // 1m is more often meant as a month
		return 0, fmt.Errorf("%.64q is less than an hour, and totals are kept by the day: write a period such as 1d, or 30d for a month", text)
	}
	return since, nil
}
