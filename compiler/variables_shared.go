package compiler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drone/runner-go/clone"
	"github.com/drone/runner-go/environ"
	corev1 "k8s.io/api/core/v1"
)

// collectVariables merges the variables that all steps get, which several later passes read.
func collectVariables(d *draft) error {
	own := d.ownVariables()
	d.shared = d.mergeVariables(own)
	d.sharedWithClone = d.shared
	if d.rules.IsolatesClone() {
		d.sharedWithClone = d.mergeVariables(d.rules.CloneVariables(own))
	}
	return nil
}

// shareVariables puts what all steps get into one Secret. Written into each
// container, they would make a long pipeline's pod too large for etcd.
func shareVariables(d *draft) error {
	for _, source := range []struct {
		place     string
		variables map[string]string
	}{
		{"the runner's environment (DRONE_RUNNER_ENVIRON or DRONE_RUNNER_ENV_FILE)", d.Config.Runner.Environ},
		{"the environment extension", d.extensionVariables()},
		{"the build's parameters", d.Build.Params},
		{d.Pipeline.Place.Problem("environment", "environment").String(), d.Pipeline.Environment},
	} {
		for _, name := range slices.Sorted(maps.Keys(source.variables)) {
			if err := checkVariable(name, source.variables[name]); err != nil {
				return fmt.Errorf("%s: %w", source.place, err)
			}
		}
	}
	credentials := environ.Netrc(d.Netrc)
	shared, err := d.addEnvironment("env", environ.Combine(d.shared, onlyIf(d.rules.SharesCredentials(), credentials)))
	if err != nil {
		return err
	}
	for _, s := range d.steps {
		s.container.EnvFrom = shared
	}
	if clone := d.clone(); clone != nil && d.rules.CloneAloneHasCredentials() {
		clone.container.EnvFrom, err = d.addEnvironment("clone", environ.Combine(d.sharedWithClone, credentials))
	}
	return err
}

// addEnvironment adds a Secret of variables, and returns a container's reference to it.
func (d *draft) addEnvironment(suffix string, variables map[string]string) ([]corev1.EnvFromSource, error) {
	var hidden []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if err := checkValue(name, variables[name]); err != nil {
			return nil, fmt.Errorf("the build's facts: %w", err)
		}
		if d.isHidden(name, variables[name]) {
			hidden = append(hidden, name)
		}
	}
	secret := d.addSecret(suffix, corev1.SecretTypeOpaque, variables, hidden)
	return []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: secret}}}, nil
}

// mergeVariables merges the repository's own variables with the other sources. A later source overrides an earlier one.
func (d *draft) mergeVariables(own map[string]string) map[string]string {
	shared := environ.Combine(
		onlyIf(d.restricted() && !d.onWindows(), map[string]string{"HOME": nonRootHome}),
		d.Config.Runner.Environ,
		d.extensionVariables(),
		own,
		d.Config.Proxy,
		d.buildVariables(),
		d.tmateVariables(),
		d.rerunVariables(),
		map[string]string{"DRONE_WORKSPACE": d.sourceIn(d.workspace), "DRONE_DOCKER_VOLUME_ID": workspaceVolume},
		d.dockerVariables(),
	)
	maps.DeleteFunc(shared, func(name, value string) bool { return isStatusVariable(name) || d.leavesUnset(value) })
	return shared
}

// ownVariables are those that the repository's side sets for all steps.
func (in Input) ownVariables() map[string]string {
	return environ.Combine(
		in.Build.Params,
		in.Pipeline.Environment,
		onlyIf(in.Pipeline.Clone.SkipVerify, map[string]string{"GIT_SSL_NO_VERIFY": "true"}),
	)
}

func (in Input) extensionVariables() map[string]string {
	variables := make(map[string]string, len(in.Variables))
	for _, v := range in.Variables {
		variables[v.Name] = v.Value
	}
	return variables
}

func (in Input) buildVariables() map[string]string {
	return environ.Combine(
		environ.System(in.System),
		environ.Repo(in.Repo),
		environ.Build(in.Build),
		environ.Stage(in.Stage),
		environ.Link(in.Repo, in.Build, in.System),
		clone.Environ(clone.Config{
			Trace: in.Pipeline.Clone.Trace,
			User:  clone.User{Name: in.Build.AuthorName, Email: in.Build.AuthorEmail},
		}),
		// runner-go reads the clock for a start that is not known yet.
		map[string]string{
			"DRONE_BUILD_STARTED": strconv.FormatInt(cmp.Or(in.Build.Started, in.Now.Unix()), 10),
			"DRONE_STAGE_STARTED": strconv.FormatInt(cmp.Or(in.Stage.Started, in.Now.Unix()), 10),
		},
	)
}

// isHidden is true of a shared variable that holds a credential.
func (in Input) isHidden(name, value string) bool {
	_, isProxy := in.Config.Proxy[name]
	return (strings.HasPrefix(name, "DRONE_NETRC_") && name != "DRONE_NETRC_MACHINE") ||
		(isProxy && strings.Contains(value, "@")) ||
		slices.Contains(in.Variables, Variable{Name: name, Value: value, Masked: true})
}
