// Package origin tells whose code a build runs, from what the Drone server says about it.
package origin

import (
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"
)

const gitLabRefs = "refs/merge-requests/"

// IsPullRequest is true of a build of a pull request's code. A promotion or a
// rollback of such a build has another event, and keeps its ref and its fork.
func IsPullRequest(build *drone.Build) bool {
	hasRef := func(prefix string) bool { return strings.HasPrefix(build.Ref, prefix) }
	return build.Event == drone.EventPullRequest || build.Fork != "" ||
		slices.ContainsFunc([]string{"refs/pull/", gitLabRefs, "refs/pull-requests/", "refs/pull-request/"}, hasRef)
}

// IsFork is true of a pull request that is not known to come from a branch of the repository itself.
func IsFork(repo *drone.Repo, build *drone.Build) bool {
	source, known := Source(build)
	return IsPullRequest(build) && (!known || !strings.EqualFold(source, repo.Slug))
}

// Source names the repository that a pull request comes from. GitHub, Gitea, Gogs, Gitee
// and Bitbucket Server give its slug, also for a repository's own pull requests,
// and nothing for a fork that was deleted. In two cases the name proves nothing:
//
//   - For GitLab it is made of the display names of the project and of its
//     group, which the owner of a fork can set to those of any repository.
//   - Gitea lets whoever can read a repository push a pull request to it that has
//     no branch (AGit). It names the repository itself then, and a ref as the branch.
func Source(build *drone.Build) (slug string, known bool) {
	if strings.HasPrefix(build.Ref, gitLabRefs) || strings.HasPrefix(build.Source, "refs/") {
		return "", false
	}
	return build.Fork, true
}
