package store

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/lru"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// cache has the needs of every entry, which are small. It has the much larger
// totals and runs only while it has room, and they only save a write its read.
type cache struct {
	mu      sync.Mutex
	entries map[string]*entry
	images  imageIndex
	// room is how many more bytes of totals and runs it takes.
	room int
	// lists has a cachedList for the entries that were last written or shown, by name.
	lists *lru.Cache
	// synced means that an entry which it lacks does not exist, or has only just been made.
	synced bool
}

func (c *cache) get(name string) (e *entry, synced bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[name], c.synced
}

func (c *cache) all() []*entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.entries))
}

// guesses gives what other pipelines show of each image that any has.
func (c *cache) guesses(key history.Key, images []string) map[string]sizing.Learned {
	guesses, key := map[string]sizing.Learned{}, key.Stored()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, image := range images {
		if guess, found := c.images.guess(key, history.StoredImage(image)); found {
			guesses[image] = guess
		}
	}
	return guesses
}

// put ignores an entry that is older than its own, as the watch lags behind this runner's writes.
func (c *cache) put(e entry) {
	if p, _ := e.sizes(); p != nil { // Get tells of any damage
		e.taught, e.images = p.Taught(), p.Images()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(e.name, e.version)
	if c.entries[e.name] != nil {
		return
	}
	if e.usageSize > c.room {
		e.parts[history.Usage] = nil
	}
	if e.recentSize > 0 {
		c.lists.Add(e.name, cachedList{e.version, e.parts[history.Recent]})
		e.parts[history.Recent] = nil
	}
	c.entries[e.name], c.room = &e, c.room-len(e.parts[history.Usage])
	c.images.add(&e)
}

// remove drops an entry, unless the cache has a later version than the given one. Every version is before "".
func (c *cache) remove(name, version string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(name, version)
}

func (c *cache) drop(name, version string) {
	old := c.entries[name]
	if old == nil {
		return
	}
	if order, err := resourceversion.CompareResourceVersion(old.version, version); err != nil || order <= 0 {
		c.room += len(old.parts[history.Usage])
		c.images.remove(old)
		delete(c.entries, name)
	}
}

// sync drops the entries that a listing of the given version lacked.
func (c *cache) sync(listed map[string]bool, version string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range c.entries {
		if !listed[name] {
			c.drop(name, version)
		}
	}
	c.synced = true
}
