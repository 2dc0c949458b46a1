package trust

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// Privileges says what a step's container may do beyond an ordinary one.
type Privileges int

const (
	// Unprivileged is an ordinary container.
	Unprivileged Privileges = iota
	// Confined has the capabilities that a Docker daemon needs, which hold only inside the pod's user namespace.
	Confined
	// Privileged is root on the node.
	Privileged
)

// Step is a step as it would run.
type Step struct {
	Source *pipeline.Step
	Image  imageref.Ref
	// Variables are the step's own environment and settings, with the values of secrets.
	Variables map[string]string
	// Shared are the variables that all steps get.
	Shared    map[string]string
	Workspace string
	// SharedSteering is what Rules.SharedSteering gives for the stage.
	SharedSteering string
	// HasSocket means that the step has the socket of the stage's own Docker daemon.
	HasSocket bool
}

// CommonPrivileges returns the privileges that the pod controls give to every step. Only a policy can give them to a fork.
func (r Rules) CommonPrivileges(controls pipeline.Controls) Privileges {
	context := controls.SecurityContext
	if context == nil || !isTrue(context.Privileged) || r.Level() == Fork && r.Policy.Controls.SecurityContext == nil {
		return Unprivileged
	}
	return Privileged
}

// Privileges returns those of a step that asks for them, or whose image is a plugin that needs them.
// For such a plugin that gets none, or less than the operator grants, the warning says why.
func (r Rules) Privileges(s Step) (_ Privileges, warning string) {
	image := s.Image.Repository
	isPlugin := (isBuiltIn(image) || r.isListed(image)) && len(s.Source.Commands)+len(s.Source.Command)+len(s.Source.Entrypoint) == 0
	policy := r.Policy.Controls.SecurityContext
	switch {
	case !isPlugin && !s.Source.Privileged, policy != nil && isFalse(policy.Privileged):
		return Unprivileged, ""
	case s.Source.Privileged && r.Rights().Privileges:
		return Privileged, ""
	case s.HasSocket && isBuiltIn(image): // its own daemon gives way to the socket that it finds
		return Unprivileged, ""
	}

	var steered string
	if isPlugin && r.grantsRoot(image) {
		steered = r.howSteered(s)
		if steered == "" {
			return Privileged, ""
		}
	}
	forbidden, confines := r.whyNotConfined(), !r.Rights().Privileges || r.FromFork()
	switch {
	case !s.Source.Privileged && confines && s.usesAnotherDaemon():
		return Unprivileged, ""
	case confines && forbidden == "" && steered != "":
		return Confined, fmt.Sprintf("%s runs in a user namespace here, and not privileged, because %s", image, steered)
	case confines && forbidden == "":
		return Confined, ""
	}
	return Unprivileged, fmt.Sprintf("%s is not privileged here, because %s; a trusted repository can set privileged: true", image, cmp.Or(steered, forbidden))
}

// grantsRoot is true if the operator lets this plugin run privileged without asking.
// A fork's never does, even in a signed pipeline: the signature does not cover the Dockerfile.
func (r Rules) grantsRoot(image string) bool {
	builtins := r.Config.Runner.PrivilegedBuiltins
	switch {
	case r.FromFork():
		return false
	case r.isListed(image): // an exception to the operator's security context too
		return true
	case r.Rights().Privileges:
		return !isFalse(builtins)
	}
	return isTrue(builtins) && !r.contextForbidsPrivileges()
}

// whyNotConfined says what keeps the stage's steps from being confined, or is "".
func (r Rules) whyNotConfined() string {
	switch {
	case isFalse(r.Config.Runner.PrivilegedBuiltins):
		return "the runner's operator has turned DRONE_RUNNER_PRIVILEGED_BUILTINS off"
	case r.contextForbidsPrivileges():
		return "the security context that the runner's operator has set forbids it"
	case r.Pipeline.Platform.OS == "windows":
		return "Windows has no user namespaces"
	}
	return ""
}

func (r Rules) contextForbidsPrivileges() bool {
	_, operators := r.operatorsContexts()
	return isFalse(operators.Privileged) || isFalse(operators.AllowPrivilegeEscalation)
}

// checkPrivileged lets a pipeline that is not trusted write privileged: true only where confinement can stand in for it.
func (r Rules) checkPrivileged() error {
	var faults yamldoc.Problems
	for _, s := range slices.Concat(r.Pipeline.Services, r.Pipeline.Steps) {
		switch {
		case !s.Privileged:
		case !runsDocker(s.Image) && !r.isListed(imageref.Parse(s.Image).Repository):
			faults.Add(s.Place.Problem("privileged", "privileged: %s cannot run privileged; %s", r.describeBuild(), r.askForTrust()))
		case r.whyNotConfined() != "":
			faults.Add(s.Place.Problem("privileged", "privileged: %s cannot run Docker here, because %s; %s", r.describeBuild(), r.whyNotConfined(), r.askForTrust()))
		}
	}
	return faults.Err()
}

// isBuiltIn is true of the plugins that start a Docker daemon.
func isBuiltIn(image string) bool {
	return slices.Contains([]string{"plugins/docker", "plugins/acr", "plugins/ecr", "plugins/gar", "plugins/gcr", "plugins/heroku"}, image)
}

func (r Rules) isListed(image string) bool {
	return slices.ContainsFunc(r.Config.Runner.PrivilegedImages, func(name string) bool { return imageref.Parse(name).Repository == image })
}

// runsDocker goes by an image's name, in any registry. A wrong guess gives nothing away: whoever has a confined daemon can run any image in it.
func runsDocker(image string) bool {
	repository := imageref.Parse(image).Repository
	return isBuiltIn(repository) || path.Base(repository) == "docker" || strings.Contains(path.Base(image), "dind")
}

// dockerPluginName matches the last part of the names of plugins/docker's kin, and of their copies in other registries.
var dockerPluginName = regexp.MustCompile(`docker|buildx|^(drone-)?(acr|ecr|gar|gcr|heroku)$`)

// StartsDaemon reports whether a step would start a Docker daemon, if it had the privileges. It grants none, so it may guess freely.
func (s Step) StartsDaemon() bool {
	isKnown := runsDocker(s.Source.Image) || dockerPluginName.MatchString(path.Base(s.Image.Repository))
	return isKnown && (s.Source.Detach || !s.usesAnotherDaemon())
}

// usesAnotherDaemon is true of a plugin that is only a client, and so needs no user namespace.
func (s Step) usesAnotherDaemon() bool {
	off, _ := strconv.ParseBool(s.variable("PLUGIN_DAEMON_OFF"))
	return off || strings.HasPrefix(s.variable("DOCKER_HOST"), "tcp://")
}

func (s Step) variable(name string) string {
	if value, isOwn := s.Variables[name]; isOwn {
		return value
	}
	return s.Shared[name]
}
