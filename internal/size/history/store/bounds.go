package store

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
)

var errFull = errors.New("the repository or the namespace has as many histories as are kept, and a pull request may not displace one")

// load is what entries take: their number, and the bytes of their parts.
type load struct {
	entries int
	bytes   history.Room
}

func (l load) plus(e *entry) load {
	l.entries++
	for part := range l.bytes {
		l.bytes[part] += e.size(history.Part(part))
	}
	return l
}

// bounds keep one repository from filling the store, and the store from filling etcd.
// The parts that pull requests add to are bounded by writing less of them, and never by removing an entry.
type bounds struct{ repo, all load }

func defaultBounds() bounds {
	return bounds{
		repo: load{200, history.Room{history.MergedNeeds: 2 << 20, history.PullNeeds: 1 << 20, history.ForkNeeds: 256 << 10, history.Usage: 16 << 20, history.Recent: 2 << 20}},
		all:  load{20_000, history.Room{history.MergedNeeds: 64 << 20, history.PullNeeds: 32 << 20, history.ForkNeeds: 16 << 20, history.Usage: 256 << 20, history.Recent: 64 << 20}},
	}
}

// loadOf adds up the entries of a rank and those that are more trusted.
func loadOf(entries []*entry, repo string, rank history.Part) (ofRepo, all load) {
	for _, e := range entries {
		if e.isForeign() || e.rank() > rank {
			continue
		}
		all = all.plus(e)
		if e.key.Repo == repo {
			ofRepo = ofRepo.plus(e)
		}
	}
	return ofRepo, all
}

// forksRecentRoom is for a pipeline that only forks have built. As many as a repository may have leave room for its own.
const forksRecentRoom = 6 << 10

// room gives the bytes that an entry's parts may take after a build of some rank. Old is nil for a new one.
func (b bounds) room(entries []*entry, repo string, old *entry, rank history.Part) history.Room {
	room := history.MaxRoom()
	ofRepo, all := loadOf(entries, repo, history.ForkNeeds)
	for part := history.PullNeeds; part <= history.Recent; part++ {
		room[part] = max(min(b.repo.bytes[part]-ofRepo.bytes[part], b.all.bytes[part]-all.bytes[part]), 0)
		if old != nil {
			room[part] += old.size(part)
		}
	}
	if rank == history.ForkNeeds && (old == nil || old.rank() == rank) {
		room[history.Recent] = min(room[history.Recent], forksRecentRoom)
	}
	return room
}

// isFull reports whether the entries of a rank, and those that are more trusted, leave no room for another.
func (b bounds) isFull(entries []*entry, repo string, rank history.Part) bool {
	ofRepo, all := loadOf(entries, repo, rank)
	return ofRepo.entries >= b.repo.entries || all.entries >= b.all.entries
}

type surplus struct {
	*entry
	why string
}

// surplus gives the entries to remove. Those that were taught last stay, so those of forks alone go first, and then those of pull requests.
func (b bounds) surplus(entries []*entry, now time.Time) (remove []surplus) {
	slices.SortFunc(entries, func(x, y *entry) int {
		return cmp.Or(y.taught.Compare(x.taught), cmp.Compare(x.rank(), y.rank()), cmp.Compare(x.name, y.name))
	})
	var all load
	repos := map[string]load{}
	for _, e := range entries {
		switch repo := repos[e.key.Repo].plus(e); {
		case e.isForeign():
		case now.Sub(e.updated) > history.Unused:
			remove = append(remove, surplus{e, "it has not run for 90 days"})
		case repo.exceeds(b.repo):
			remove = append(remove, surplus{e, "its repository has more than is kept"})
		case all.plus(e).exceeds(b.all):
			remove = append(remove, surplus{e, "there is more than is kept"})
		default:
			repos[e.key.Repo], all = repo, all.plus(e)
		}
	}
	return remove
}

func (l load) exceeds(bound load) bool {
	return l.entries > bound.entries || l.bytes[history.MergedNeeds] > bound.bytes[history.MergedNeeds]
}
