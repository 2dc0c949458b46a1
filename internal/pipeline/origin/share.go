package origin

import (
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"
)

// Share is the part that a build has in its pipeline's caches.
type Share int

const (
	// Default writes the default branch's cache.
	Default Share = iota
	// Copy reads a copy of that, and writes to none.
	Copy
	// Branches and Pulls have caches of their own.
	Branches
	Pulls
)

// ShareOf lets only a commit that is on the default branch write to its cache, and only as that commit says. Whoever can push can
// tag or promote any commit, start a custom build of one under the branch's name, and restart a build with variables or a shell.
// For a cron job, the server asks the Git host for the bare name of the branch, and Git prefers a tag of that name.
func ShareOf(repo *drone.Repo, build *drone.Build) Share {
	switch {
	case slices.Contains([]string{drone.EventTag, drone.EventPromote, drone.EventRollback}, build.Event):
		return Copy
	case IsPullRequest(build):
		return Pulls
	case strings.HasPrefix(build.Ref, "refs/tags/"):
		return Copy
	case build.Ref != DefaultRef(repo):
		return Branches
	case build.Event == drone.EventPush && len(build.Params) == 0 && !build.Debug:
		return Default
	}
	return Copy
}

// DefaultRef is that of the repository's default branch.
func DefaultRef(repo *drone.Repo) string { return "refs/heads/" + repo.Branch }
