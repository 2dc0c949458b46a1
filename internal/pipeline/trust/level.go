package trust

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/origin"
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

// Rights is what a build has unless the operator allows more.
type Rights struct {
	// What the pipeline may ask for.
	Privileges bool // privileged steps, the cluster's volumes, looser pod controls, any user
	Placement  bool // any service account, namespace, node_name and toleration
	Metadata   bool // labels and annotations

	// What the build's code is given.
	Credentials bool // the clone credentials in every step
	Token       bool // the service account's token
	AnySyscall  bool // no seccomp profile
}

// rights is the table of docs/security.md.
var rights = map[Level]Rights{
	Trusted:   {Privileges: true, Placement: true, Metadata: true, Credentials: true, Token: true, AnySyscall: true},
	Untrusted: {Metadata: true, Credentials: true, Token: true, AnySyscall: true},
	Fork:      {},
}

// Rights returns the stage's rights. A signature covers the pipeline and not the
// code that it runs, so a fork's code is given no more where its pipeline is Trusted.
func (r Rules) Rights() Rights {
	has := rights[r.Level()]
	fork := rights[Fork]
	if r.FromFork() {
		has.Credentials, has.Token, has.AnySyscall = fork.Credentials, fork.Token, fork.AnySyscall
	}
	return has
}

// Level is the stage's level of trust.
func (r Rules) Level() Level {
	switch {
	case r.Repo.Trusted && (!r.FromFork() || r.isSignedOrApproved()):
		return Trusted
	case r.FromFork():
		return Fork
	}
	return Untrusted
}

// FromFork is true if the build runs a fork's code, even where its pipeline is Trusted, unless its policy trusts forks.
func (r Rules) FromFork() bool { return origin.IsFork(r.Repo, r.Build) && !r.Policy.TrustForks }

// isSignedOrApproved is true if the server ran the pipeline only because it is signed, or an administrator of
// the repository approved it. The server checks that for a build that the Git host starts, and not for
// a restart or a promotion, whose trigger is a user's name. The command line gives no trigger.
func (r Rules) isSignedOrApproved() bool {
	return r.Repo.Protected && (r.Build.Trigger == "@hook" || r.Build.Trigger == "")
}

// describeBuild names the build in a message on what it cannot do.
func (r Rules) describeBuild() string {
	_, sourceIsKnown := origin.Source(r.Build)
	switch {
	case !r.FromFork():
		return "an untrusted repository"
	case sourceIsKnown:
		return "a fork's pull request"
	}
	return "a pull request that Drone cannot tell from a fork's"
}

// cure says how to make a build Trusted.
func (r Rules) cure() string {
	switch {
	case !r.FromFork():
		return "ask a Drone administrator to mark the repository as trusted"
	case !r.Repo.Trusted:
		return "ask a Drone administrator to mark the repository as trusted and protected"
	case !r.Repo.Protected:
		return "mark the repository as protected, or ask the runner's operator for a policy with trust_forks"
	}
	return "push to the pull request again, as Drone checks no signature for a restart or a promotion"
}

// askForTrust is the cure of a key that needs a trusted repository.
func (r Rules) askForTrust() string { return "remove it, or " + r.cure() }
