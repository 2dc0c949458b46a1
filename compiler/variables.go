package compiler

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drone/runner-go/clone"
	"github.com/drone/runner-go/environ"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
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
		map[string]string{"DRONE_WORKSPACE": d.workspace, "DRONE_DOCKER_VOLUME_ID": workspaceVolume},
	)
	maps.DeleteFunc(shared, func(name, _ string) bool { return isStatusVariable(name) })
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

// setVariables gives each container its own variables and the secrets that it names.
func setVariables(d *draft) error {
	secrets := map[string]string{}
	for _, s := range d.steps {
		variables := d.stepVariables(s)
		fromPod := podVariables(s)
		s.container.Env = slices.Grow(s.container.Env, len(variables)+len(fromPod))
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			variable, err := d.variable(s, name, variables[name], secrets)
			if err != nil {
				return s.errorf(variableKey(s, name), "%s: %v", variableKey(s, name), err)
			}
			s.container.Env = append(s.container.Env, variable)
		}
		s.container.Env = append(s.container.Env, fromPod...)
	}
	if len(secrets) > 0 {
		d.addSecret(secretsSuffix, corev1.SecretTypeOpaque, secrets, slices.Sorted(maps.Keys(secrets)))
	}
	return nil
}

func (d *draft) stepVariables(s *step) map[string]pipeline.Value {
	variables := make(map[string]pipeline.Value, len(s.variables)+3)
	maps.Copy(variables, s.variables)
	maps.DeleteFunc(variables, func(name string, _ pipeline.Value) bool { return isStatusVariable(name) || name == nodeVariable })
	variables["DRONE_STEP_NAME"] = pipeline.Value{Text: s.Name}
	variables["DRONE_STEP_NUMBER"] = pipeline.Value{Text: strconv.Itoa(s.Number)}
	if d.onWindows() && s.hasScript() {
		variables["SHELL"] = pipeline.Value{Text: "powershell.exe"}
	}
	return variables
}

// values gives the variables' texts, those of secrets included.
func (in Input) values(variables map[string]pipeline.Value) map[string]string {
	values := make(map[string]string, len(variables))
	for name, value := range variables {
		values[name] = cmp.Or(value.Text, in.Secrets[value.Secret].Value)
	}
	return values
}

func variableKey(s *step, name string) string {
	if _, ok := s.source.Settings[name]; ok {
		return "settings"
	}
	return "environment"
}

// variable adds the value of a secret to secrets, and refers to it there.
func (d *draft) variable(s *step, name string, value pipeline.Value, secrets map[string]string) (corev1.EnvVar, error) {
	if value.Secret == "" {
		return corev1.EnvVar{Name: name, Value: escape(value.Text)}, checkVariable(name, value.Text)
	}
	secret := d.Secrets[value.Secret]
	if secret.Value == "" {
		s.warnf("secret %q %s, so %s is empty", value.Secret, secret.whyMissing(), name)
		return corev1.EnvVar{Name: name}, checkVariable(name, "")
	}
	key := secretKey(value.Secret)
	secrets[key] = secret.Value
	return d.fromSecret(name, key), checkVariable(name, secret.Value)
}

const nodeVariable = "KUBERNETES_NODE"

// podVariables are read from the pod when the container starts. A gated step
// starts too early for the status, which comes with its start signal instead.
func podVariables(s *step) []corev1.EnvVar {
	variables := []corev1.EnvVar{
		{Name: nodeVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}},
	}
	for _, name := range onlyIf(!s.Start.Gated, plan.StatusVariables()) {
		variables = append(variables, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: annotationField(name)}})
	}
	return variables
}

// checkVariable never quotes the value. It holds names to the rule that every
// supported release of Kubernetes accepts, for variables and for a Secret's keys.
func checkVariable(name, value string) error {
	if len(validation.IsEnvVarName(name)) > 0 || len(name) > validation.DNS1123SubdomainMaxLength {
		if before, _, ok := strings.Cut(name, "="); ok {
			name = before + "=..."
		}
		return fmt.Errorf("Kubernetes refuses the variable name %q: use letters, digits, '_', '-' and '.', and no digit first", name) //nolint:staticcheck // A proper noun.
	}
	return checkValue(name, value)
}

func checkValue(name, value string) error {
	if err := checkArgument(len(name)+len("="), value); err != nil {
		return fmt.Errorf("the value of %s %w", name, err)
	}
	return nil
}

// checkArgument says what keeps Linux from handing a text to a program.
func checkArgument(prefix int, text string) error {
	const limit = 128 << 10
	if prefix+len(text) >= limit {
		return fmt.Errorf("has %d bytes, and no program starts with one of 128 KiB or more: keep it in a file", len(text))
	}
	if strings.Contains(text, "\x00") {
		return errors.New("holds a NUL byte, which no program can be given: encode it, with base64 for example")
	}
	return nil
}

// escape keeps Kubernetes from expanding $(NAME) and $$.
func escape(text string) string { return strings.ReplaceAll(text, "$", "$$") }
