package store

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// imageIndex has the entries whose branches have run each image.
type imageIndex map[string]*imageUsers

type imageUsers struct {
	byRepo map[string][]*entry
	// typical is over all repositories, and changes counts the entries that have come and gone since it was worked out.
	typical history.ImageSize
	changes int
}

// staleShare lets a typical size lag until one repository in so many has changed, so that each change costs little however many there are.
const staleShare = 16

func (x imageIndex) add(e *entry) {
	for _, size := range e.images {
		users := x[size.Image]
		if users == nil {
			users = &imageUsers{byRepo: map[string][]*entry{}}
			x[size.Image] = users
		}
		users.byRepo[e.key.Repo] = append(users.byRepo[e.key.Repo], e)
		users.changes++
	}
}

func (x imageIndex) remove(e *entry) {
	for _, size := range e.images {
		users, repo := x[size.Image], e.key.Repo
		users.byRepo[repo] = slices.DeleteFunc(users.byRepo[repo], func(other *entry) bool { return other == e })
		users.changes++
		if len(users.byRepo[repo]) == 0 {
			delete(users.byRepo, repo)
		}
		if len(users.byRepo) == 0 {
			delete(x, size.Image)
		}
	}
}

// guess goes by the repository's other pipelines, or by other repositories if it has never run the image.
func (x imageIndex) guess(key history.Key, image string) (guess sizing.Learned, found bool) {
	users := x[image]
	if users == nil {
		return sizing.Learned{}, false
	}
	if ofRepo := users.byRepo[key.Repo]; len(ofRepo) > 0 {
		others := slices.DeleteFunc(slices.Clone(ofRepo), func(e *entry) bool { return e.key == key })
		return largest(others, image).Learned(sizing.ImageInRepo), len(others) > 0
	}
	if users.changes*staleShare >= len(users.byRepo) {
		sizes := make([]history.ImageSize, 0, len(users.byRepo))
		for _, entries := range users.byRepo {
			sizes = append(sizes, largest(entries, image))
		}
		users.typical, users.changes = history.Typical(sizes), 0
	}
	return users.typical.Learned(sizing.ImageElsewhere), true
}

func largest(entries []*entry, image string) (largest history.ImageSize) {
	for _, e := range entries {
		largest = largest.With(e.images[slices.IndexFunc(e.images, func(size history.ImageSize) bool { return size.Image == image })])
	}
	return largest
}
