package compiler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/dockercli"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// checkSocketUses refuses two things that only the host's daemon can do, and that might else pass with a wrong result.
// It reads the commands as they stand, so it does not see into a script that they call.
func checkSocketUses(d *draft) error {
	for _, s := range d.steps {
		if !s.hasSocket() || d.namesAnotherDaemon(s) {
			continue
		}
		calls := dockercli.Read(s.commands())
		if d.deploys(s, calls) {
			return s.errorf("commands", "commands: this leaves a container running, but docker.sock leads to a daemon that ends with the stage; "+
				"deploy over SSH, or leave this pipeline to a Docker runner with a node label. If it is only a test, remove the container afterwards, and give it no --restart")
		}
		if user := d.runsOnImageOf(s, calls); user != nil {
			return user.errorf("image", "image: no node can get %s from the stage's own Docker daemon, which step %q uses; "+
				"push it to a registry and pull it from there, or start it with \"docker run\" in a step that has docker.sock", user.source.Image, s.Name)
		}
	}
	return nil
}

// namesAnotherDaemon takes a secret for the address of one, so that lint, which has no secrets, agrees with a build.
func (d *draft) namesAnotherDaemon(s *step) bool {
	return slices.ContainsFunc([]string{"DOCKER_HOST", "DOCKER_CONTEXT"}, func(name string) bool {
		value, isOwn := s.variables[name]
		if !isOwn {
			value.Text = d.shared[name]
		}
		return value.Secret != "" || dockercli.NamesAnotherDaemon(name, value.Text)
	})
}

// deploys is true of a step that starts a container which is meant to last, or which no later command or step could use.
func (d *draft) deploys(s *step, calls []dockercli.Call) bool {
	isFollowed := slices.ContainsFunc(d.steps, func(later *step) bool { return later.mayTest() && later.ancestors.Has(s.Number) })
	isLeft := false
	for _, call := range calls {
		if call.Detaches() && call.Restarts() {
			return true
		}
		isLeft = call.Detaches() || isLeft && call.LeavesContainersAlone()
	}
	return isLeft && !isFollowed
}

// mayTest is false of a plugin, and of a step that only deals with a failure. A test's image may need no commands.
func (s *step) mayTest() bool {
	isPlugin := len(s.source.Settings) > 0 || strings.HasPrefix(s.image.Repository, "plugins/")
	return s.When != plan.OnFailure && (s.hasCommands() || !isPlugin)
}

// runsOnImageOf gives a later step that counts on an image in the builder's daemon: it never pulls one that
// no earlier step has brought, or it names what the builder builds, and no step between may have pushed that.
func (d *draft) runsOnImageOf(builder *step, calls []dockercli.Call) *step {
	var built []string
	for _, call := range calls {
		for _, tag := range call.Tags() {
			built = append(built, imageref.Parse(tag).Full)
		}
	}
	for _, s := range d.steps {
		mayPush := func(earlier *step) bool {
			isBetween := (earlier == builder || earlier.ancestors.Has(builder.Number)) && s.ancestors.Has(earlier.Number)
			return isBetween && (strings.Contains(textOf(earlier), "push") || len(earlier.source.Settings) > 0)
		}
		brings := func(earlier *step) bool { return s.ancestors.Has(earlier.Number) && earlier.image.Full == s.image.Full }
		// Such a step gets the registry's image from the Docker runner too.
		pulls := s.source.Pull == corev1.PullAlways || s.source.Pull == "" && s.image.IsLatest()
		isBuilt, neverPulls := slices.Contains(built, s.image.Full), s.source.Pull == corev1.PullNever
		switch {
		case pulls, !s.ancestors.Has(builder.Number):
		case isBuilt && (neverPulls || !slices.ContainsFunc(d.steps, mayPush)), neverPulls && !slices.ContainsFunc(d.steps, brings):
			return s
		}
	}
	return nil
}
