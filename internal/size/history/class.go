package history

import (
	"cmp"
	"fmt"
	"slices"
)

// Kind is a kind of build. The history stores its number.
type Kind int

const (
	// Branch is any build that is of no other kind.
	Branch Kind = iota
	Tag
	// Deployment is a promotion or a rollback.
	Deployment
	// PullRequest and Fork include the promotions and rollbacks of their builds.
	PullRequest
	Fork
)

var kindNames = [...]struct{ key, words string }{
	Branch:      {"branch", "branches"},
	Tag:         {"tag", "tags"},
	Deployment:  {"deployment", "promotions and rollbacks"},
	PullRequest: {"pull_request", "pull requests"},
	Fork:        {"fork", "forks' pull requests"},
}

// IsPullRequest reports whether the build's code has yet to be merged.
func (k Kind) IsPullRequest() bool { return k >= PullRequest }

// MarshalText gives the kind's name in JSON.
func (k Kind) MarshalText() ([]byte, error) { return []byte(kindNames[k].key), nil }

// UnmarshalText reads what MarshalText gives.
func (k *Kind) UnmarshalText(text []byte) error {
	for kind, name := range kindNames {
		if name.key == string(text) {
			*k = Kind(kind)
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a kind of build", text)
}

// sources lists the kinds whose runs may size a build, nearest first. None is less trusted than the build.
func (k Kind) sources() []Kind {
	switch k {
	case Fork:
		return []Kind{Fork, PullRequest, Branch, Tag, Deployment}
	case PullRequest:
		return []Kind{PullRequest, Branch, Tag, Deployment}
	}
	return slices.Insert(slices.DeleteFunc([]Kind{Branch, Tag, Deployment}, func(other Kind) bool { return other == k }), 0, k)
}

// Class is a set of builds that are remembered together. Its zero value is a branch's, with a warm cache or with none to mount.
type Class struct {
	Kind Kind `json:"kind"`
	// ColdCache means that the pod mounts a cache, and that is empty.
	ColdCache bool `json:"cold_cache"`
}

func (c Class) String() string {
	if c.ColdCache {
		return kindNames[c.Kind].words + " with a cold cache"
	}
	return kindNames[c.Kind].words
}

// leads reports whether a step that grows in these builds is likely to grow in the others too.
func (c Class) leads(other Class) bool {
	return c.Kind == Branch && c != other && (!c.ColdCache || other.ColdCache)
}

// maxClasses counts each kind with a warm cache and with a cold one.
const maxClasses = 2 * len(kindNames)

func (c Class) compare(other Class) int {
	rank := func(c Class) int {
		if c.ColdCache {
			return 2*int(c.Kind) + 1
		}
		return 2 * int(c.Kind)
	}
	return cmp.Compare(rank(c), rank(other))
}
