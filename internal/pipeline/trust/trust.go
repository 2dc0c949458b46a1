// Package trust holds every rule on what a repository may do. It decides, and
// the compiler applies what it decides. docs/security.md says the same for operators.
//
//	level.go      the levels of trust, and what each may do
//	fork.go       what is withheld from a fork
//	trust.go      the list of refusals; volumes
//	placement.go  namespaces, service accounts and nodes
//	controls.go   pod controls, and a step's user and group
//	privileges.go which steps run privileged, and which confined
//	plugins.go    how a pipeline could steer a privileged plugin
//	docker.go     the keys that only a Docker pipeline has
//	socket.go     the daemon that stands in for the host's docker.sock
//	clone.go      what is kept from a clone step that alone has the credentials
package trust

import (
	"errors"
	"fmt"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// Rules are the rules for one stage.
type Rules struct {
	// Config and Policy come from the operator. Policy is never nil.
	Config *config.Config
	Policy *policy.Policy

	// Repo, Build and Netrc come from the Drone server. Netrc may be nil.
	Repo  *drone.Repo
	Build *drone.Build
	Netrc *drone.Netrc

	// Pipeline and Params come from whoever can start a build.
	Pipeline *pipeline.Pipeline
	Params   map[string]string

	// Namespace and ServiceAccount are those that the pod would get. Namespace
	// is "" if the stage gets one of its own.
	Namespace, ServiceAccount string
}

// Check refuses what the repository may not do. The error holds every fault, one a line.
func (r Rules) Check() error {
	if r.Config.Limit.Trusted && r.Level() == Fork {
		return fmt.Errorf("this runner builds only trusted repositories (DRONE_LIMIT_TRUSTED), and %s is not trusted: %s", r.describeBuild(), r.cure())
	}
	if r.Level() == Trusted {
		return errors.Join(r.checkNamespace(), r.checkClaims())
	}
	return errors.Join(
		r.checkNamespace(),
		r.checkPrivileged(),
		r.checkVolumes(),
		r.checkDockerKeys(),
		r.checkOwnAccount(),
		r.checkAccount(),
		r.checkNodes(),
		r.checkProfileAnnotations(),
		r.checkControls(),
	)
}

// checkClaims keeps even a trusted repository out of the caches of others, and its pull requests out of its own.
func (r Rules) checkClaims() error {
	var faults yamldoc.Problems
	for _, v := range r.Pipeline.Volumes {
		if v.Claim != nil && plan.IsCacheClaim(v.Claim.Name) {
			faults.Add(v.Place.Problem("claim", "claim: %s is a cache that the runner manages, which no pipeline can name; write \"cache: {}\" instead", v.Claim.Name))
		}
	}
	return faults.Err()
}

func (r Rules) checkVolumes() error {
	var faults yamldoc.Problems
	for _, v := range r.Pipeline.Volumes {
		refuse := func(key, kind string) {
			faults.Add(v.Place.Problem(key, "%s: %s cannot use a %s volume; %s", key, r.describeBuild(), kind, r.askForTrust()))
		}
		switch {
		case v.Host != nil:
			refuse("host", "host")
		case v.Claim != nil:
			refuse("claim", "claim")
		case v.ConfigMap != nil:
			refuse("config_map", "config_map")
		case v.Secret != nil:
			refuse("secret", "secret")
		case v.Temp != nil && v.Temp.Memory:
			refuse("temp.medium", "memory")
		}
	}
	return faults.Err()
}
