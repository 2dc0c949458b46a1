package compiler

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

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
	maps.DeleteFunc(variables, func(name string, value pipeline.Value) bool {
		// A container cannot unset a shared variable, so it empties that.
		isUnset := value.Secret == "" && d.leavesUnset(value.Text) && d.shared[name] == ""
		return isUnset || isStatusVariable(name) || name == nodeVariable
	})
	variables["DRONE_STEP_NAME"] = pipeline.Value{Text: s.Name}
	variables["DRONE_STEP_NUMBER"] = pipeline.Value{Text: strconv.Itoa(s.Number)}
	if d.onWindows() && s.hasScript() {
		variables["SHELL"] = pipeline.Value{Text: "powershell.exe"}
	}
	return variables
}

// values returns the variables' texts, those of secrets included.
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

func (s *step) setVariable(name, value string) {
	s.container.Env = append(s.container.Env, corev1.EnvVar{Name: name, Value: escape(value)})
}
