package store

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
)

var errFull = errors.New("the repository or the namespace has as many histories as are kept, and a pull request may not displace one")

// load is what entries take: their number, and the bytes of their two parts.
type load struct{ entries, needs, usage int }

func (l load) plus(e *entry) load {
	return load{entries: l.entries + 1, needs: l.needs + len(e.needs), usage: l.usage + e.usageSize}
}

// bounds keep one repository from filling the store, and the store from filling etcd.
// Pull requests add only to usage, so that is bounded by writing less of it, and never by removing an entry.
type bounds struct{ repo, all load }

func defaultBounds() bounds {
	return bounds{repo: load{entries: 200, needs: 1 << 20, usage: 16 << 20}, all: load{entries: 20_000, needs: 32 << 20, usage: 256 << 20}}
}

// room gives the bytes that an entry's usage may take, and whether a new entry is one too many. Old is nil for a new one.
func (b bounds) room(entries []*entry, repo string, old *entry) (room int, isFull bool) {
	var ofRepo, all load
	for _, e := range entries {
		if e.isForeign() {
			continue
		}
		all = all.plus(e)
		if e.key.Repo == repo {
			ofRepo = ofRepo.plus(e)
		}
	}
	room = max(min(b.repo.usage-ofRepo.usage, b.all.usage-all.usage), 0)
	if old != nil {
		return room + old.usageSize, false
	}
	return room, ofRepo.entries >= b.repo.entries || all.entries >= b.all.entries
}

type surplus struct {
	*entry
	why string
}

// surplus gives the entries to remove. Those that were taught last stay, so those of pull requests alone go first.
func (b bounds) surplus(entries []*entry, now time.Time) (remove []surplus) {
	slices.SortFunc(entries, func(x, y *entry) int {
		return cmp.Or(y.taught.Compare(x.taught), cmp.Compare(x.name, y.name))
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

func (l load) exceeds(bound load) bool { return l.entries > bound.entries || l.needs > bound.needs }
