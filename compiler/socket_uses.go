package compiler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/dockercli"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
)

// checkSocketUses refuses two things that only the host's daemon can do, and that might else pass with a wrong result.
// It reads the commands as they stand, so it does not see into a script that they call.
func checkSocketUses(d *draft) error {
	for _, s := range d.steps {
		if !s.hasSocket() || d.values(s.variables)["DOCKER_HOST"]+d.shared["DOCKER_HOST"] != "" {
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

// deploys is true of a step that starts a container which is meant to last, or which no later command could use.
func (d *draft) deploys(s *step, calls []dockercli.Call) bool {
	isFollowed := slices.ContainsFunc(d.steps, func(later *step) bool { return later.hasCommands() && later.ancestors.Has(s.Number) })
	isLeft := false
	for _, call := range calls {
		if call.Detaches() && call.Restarts() {
			return true
		}
		isLeft = call.Detaches() || isLeft && call.LeavesContainersAlone()
	}
	return isLeft && !isFollowed
}

// runsOnImageOf gives a later step that counts on an image in the builder's daemon: it
// never pulls, or it names what the builder builds, and no step between may have pushed that.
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
		isUnpushed := slices.Contains(built, s.image.Full) && !slices.ContainsFunc(d.steps, mayPush)
		if s.ancestors.Has(builder.Number) && (isUnpushed || s.source.Pull == corev1.PullNever) {
			return s
		}
	}
	return nil
}
