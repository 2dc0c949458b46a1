package trust

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/origin"
)

// Level says how far a build's pipeline is trusted. The zero value trusts least.
type Level int

const (
	// Fork is a pull request from outside the repository, with its restarts, promotions and rollbacks.
	Fork Level = iota
	// Untrusted is any other build of a repository that Drone does not mark as trusted.
	Untrusted
	// Trusted is any other build of a trusted repository, and a fork's whose pipeline was signed or approved there.
	Trusted
)

// Level is the stage's level of trust.
func (r Rules) Level() Level {
	switch {
	case r.Repo.Trusted && (!r.FromFork() || r.isVouchedFor()):
		return Trusted
	case r.FromFork():
		return Fork
	}
	return Untrusted
}

// FromFork is true if the build runs a fork's code, even where its pipeline is Trusted.
func (r Rules) FromFork() bool { return origin.IsFork(r.Repo, r.Build) }

// isVouchedFor is true if the server ran the pipeline only because it is signed, or an administrator of
// the repository approved it. The server checks that for a build that the Git host starts, and not for
// a restart or a promotion, whose trigger is a user's name. The command line gives no trigger.
func (r Rules) isVouchedFor() bool {
	return r.Repo.Protected && (r.Build.Trigger == "@hook" || r.Build.Trigger == "")
}
