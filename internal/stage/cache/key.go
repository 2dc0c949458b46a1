// Package cache keeps the builds' caches on PersistentVolumeClaims, and lends each to one pod at a
// time. All that replicas share is on the claims. Whatever is wrong with one, a stage only runs cold.
package cache

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/origin"
)

// Key says whose a cache is. Stages share claims only if all of it is equal. Claims store it, and are named after it.
type Key struct {
	// Server is the Drone server's address. It is empty for exec, whose caller says what the rest is.
	Server string `json:"server,omitempty"`
	// Repo is the slug. RepoID and RepoUID, the server's and the Git host's, tell apart repositories that have had the same.
	Repo    string `json:"repo"`
	RepoID  int64  `json:"repo_id"`
	RepoUID string `json:"repo_uid,omitempty"`
	// Pull marks the builds of pull requests. Fork is where they come from, unless that is Repo.
	Pull bool   `json:"pull,omitempty"`
	Fork string `json:"fork,omitempty"`
	// Ref is the default branch's, on the claims that only it writes. Claims from before 0.6.0, which any branch could write, have none.
	Ref string `json:"ref,omitempty"`

	Pipeline string `json:"pipeline"`
	Platform string `json:"platform"`
	// Owners is that of plan.Cache.
	Owners string `json:"owners,omitempty"`
}

// KeyOf gives the key of the cache that a build reads, but for its pipeline.
func KeyOf(server string, repo *drone.Repo, build *drone.Build) Key {
	key := Key{Server: server, Repo: repo.Slug, RepoID: repo.ID, RepoUID: repo.UID}
	share := origin.ShareOf(repo, build)
	if share == origin.Default || share == origin.Copy {
		key.Ref = origin.DefaultRef(repo)
	}
	key.Pull = share == origin.Pulls
	if origin.IsFork(repo, build) {
		source, _ := origin.Source(build)
		key.Fork = cmp.Or(strings.ToLower(source), "unknown, "+build.Ref)
	}
	return key
}

func (k Key) digest() string {
	sum := sha256.Sum256([]byte(encode(k)))
	return hex.EncodeToString(sum[:16])
}

func encode[T Key | State](value T) string {
	text, _ := json.Marshal(value) // plain data
	return string(text)
}

func (k Key) hasRepoOf(other Key) bool {
	return k.Server == other.Server && k.Repo == other.Repo && k.RepoID == other.RepoID
}

// rank says whose claims make room for whose: the higher ones go first.
type rank int

const (
	ofDefault rank = iota
	ofBranches
	ofPulls
	ofOutsiders
)

func (k Key) rank() rank {
	switch {
	case k.Fork != "", k.Server == "":
		return ofOutsiders
	case k.Pull:
		return ofPulls
	case k.Ref != "":
		return ofDefault
	}
	return ofBranches
}

// Builds says which builds share the cache.
func (k Key) Builds() (builds string) {
	switch {
	case k.Fork != "":
		builds = "fork " + k.Fork
	case k.Pull:
		builds = "pull requests"
	case k.Ref != "":
		builds = "the default branch"
	default:
		builds = "other branches"
	}
	if k.Server == "" {
		return "exec, " + builds
	}
	return builds
}
