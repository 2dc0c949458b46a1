package store

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

const (
	// cachedLists is of how many pipelines the cache has the recent stages. Of the others it has only their marks.
	cachedLists = 220
	fetchers    = 8
)

// cachedList is the recent stages of one version of an entry.
type cachedList struct {
	version string
	list    summary.List
}

// withList gives a copy of an entry that has its recent stages, if the cache still does.
func (c *cache) withList(e *entry) *entry {
	if e == nil {
		return nil
	}
	copied := *e
	if cached, found := c.lists.Get(e.name); found && cached.(cachedList).version == e.version {
		copied.parts[history.Recent] = cached.(cachedList).list
	}
	return &copied
}

// IsListed reports whether Run or Load has read all entries, before which Recent knows only some.
func (s *Store) IsListed() bool {
	_, synced := s.cache.get("")
	return synced
}

// Recent gives at most count of the stages that are wanted, the latest to end first. It makes a request only for a pipeline
// that has one of those and has not been read lately. With an error it gives what it could read.
func (s *Store) Recent(ctx context.Context, count int, wanted func(history.Key, summary.Mark) bool) ([]summary.Stage, error) {
	var (
		mu     sync.Mutex
		stages []summary.Stage
		reads  errgroup.Group
	)
	reads.SetLimit(fetchers)
	for e, marks := range s.latest(count, wanted) {
		reads.Go(func() error {
			list, err := s.listOf(ctx, e)
			read := list.Stages(func(mark summary.Mark) bool { return slices.Contains(marks, mark) })
			mu.Lock()
			defer mu.Unlock()
			stages = append(stages, read...)
			return err
		})
	}
	err := reads.Wait()
	slices.SortFunc(stages, summary.LatestFirst)
	return stages, s.explain("read", err)
}

// latest chooses by the marks alone.
func (s *Store) latest(count int, wanted func(history.Key, summary.Mark) bool) map[*entry][]summary.Mark {
	type candidate struct {
		summary.Mark
		of *entry
	}
	var best []candidate
	for _, e := range s.cache.all() {
		for _, mark := range e.marks {
			if !wanted(e.key, mark) {
				continue
			}
			place, _ := slices.BinarySearchFunc(best, candidate{mark, e}, func(a, b candidate) int {
				return cmp.Or(a.Compare(b.Mark), cmp.Compare(a.of.name, b.of.name))
			})
			if place < count {
				best = slices.Insert(best[:min(len(best), count-1)], place, candidate{mark, e})
			}
		}
	}
	chosen := map[*entry][]summary.Mark{}
	for _, c := range best {
		chosen[c.of] = append(chosen[c.of], c.Mark)
	}
	return chosen
}

func (s *Store) listOf(ctx context.Context, e *entry) (summary.List, error) {
	if list := s.cache.withList(e).parts[history.Recent]; list != nil {
		return list, nil
	}
	fresh, err := s.fetch(ctx, e.name)
	if fresh == nil {
		return nil, err
	}
	return fresh.parts[history.Recent], nil
}
