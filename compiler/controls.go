package compiler

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// applyControls settles the pod controls: the policy's, else the pipeline's,
// else the runner's.
func applyControls(d *draft) error {
	for _, key := range d.Pipeline.Controls.Keys() {
		if !d.Config.Pod.Allows(key) {
			d.warnf("%s", d.Pipeline.Place.Problem(key, "%s is ignored: the runner's operator has not listed it in DRONE_POD_ALLOWED_CONTROLS", key))
		}
	}
	defaults, own := d.Config.Pod.Controls, d.allowedControls()
	if !d.Repo.Trusted {
		// Replacing a default security context would shed what it forbids.
		var podErr, containerErr error
		own.PodSecurityContext, podErr = fillIn(defaults.PodSecurityContext, own.PodSecurityContext)
		own.SecurityContext, containerErr = fillIn(defaults.SecurityContext, own.SecurityContext)
		if err := errors.Join(podErr, containerErr); err != nil {
			return err
		}
	}
	d.controls = defaults.Overlay(own).Overlay(d.policy().Controls)

	spec := &d.pod.Spec
	spec.Affinity = d.controls.Affinity
	spec.TopologySpreadConstraints = d.controls.TopologySpread
	spec.PriorityClassName = d.controls.PriorityClass
	spec.SecurityContext = d.controls.PodSecurityContext
	spec.AutomountServiceAccountToken = d.controls.AutomountServiceAccountToken
	if d.controls.RuntimeClass != "" {
		spec.RuntimeClassName = new(d.controls.RuntimeClass)
	}
	return nil
}

// allowedControls is those of the pipeline's controls that the operator allows.
func (in Input) allowedControls() pipeline.Controls {
	c, allows := in.Pipeline.Controls, in.Config.Pod.Allows
	return pipeline.Controls{
		Affinity:                     onlyIf(allows("affinity"), c.Affinity),
		TopologySpread:               onlyIf(allows("topology_spread"), c.TopologySpread),
		PriorityClass:                onlyIf(allows("priority_class"), c.PriorityClass),
		RuntimeClass:                 onlyIf(allows("runtime_class"), c.RuntimeClass),
		PodSecurityContext:           onlyIf(allows("pod_security_context"), c.PodSecurityContext),
		SecurityContext:              onlyIf(allows("security_context"), c.SecurityContext),
		AutomountServiceAccountToken: onlyIf(allows("automount_service_account_token"), c.AutomountServiceAccountToken),
		WorkspaceVolume:              onlyIf(allows("workspace_volume"), c.WorkspaceVolume),
	}
}

func onlyIf[T any](keep bool, value T) (kept T) {
	if keep {
		return value
	}
	return kept
}

// fillIn returns base, with extra's fields where base sets none.
func fillIn[T corev1.SecurityContext | corev1.PodSecurityContext](base, extra *T) (*T, error) {
	if base == nil || extra == nil {
		return cmp.Or(base, extra), nil
	}
	fields := fieldsOf(extra)
	maps.Copy(fields, fieldsOf(base))
	text, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	filled := new(T)
	return filled, json.Unmarshal(text, filled)
}

// fieldsOf gives the fields that are set, under their names in Kubernetes.
func fieldsOf[T corev1.SecurityContext | corev1.PodSecurityContext](context *T) map[string]any {
	fields := map[string]any{}
	if context == nil {
		return fields
	}
	for field, value := range reflect.ValueOf(*context).Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !value.IsZero() {
			fields[name] = value.Interface()
		}
	}
	return fields
}

// checkUntrustedControls refuses what would give the pod more than it has
// without the pipeline's controls.
func checkUntrustedControls(in Input) error {
	own, defaults := in.allowedControls(), in.Config.Pod.Controls
	var errs []error
	refuse := func(key, what string) {
		errs = append(errs, in.Pipeline.Place.Problem(key, "untrusted repositories cannot %s in %s: %s", what, key, askForTrust))
	}
	operators := fieldsOf(cmp.Or(in.policy().Controls.PodSecurityContext, defaults.PodSecurityContext))
	for _, name := range loosening(fieldsOf(own.PodSecurityContext), nil) {
		refuse("pod_security_context", "loosen "+name)
	}
	for _, name := range loosening(fieldsOf(own.SecurityContext), operators) {
		refuse("security_context", "loosen "+name)
	}
	if isTrue(own.AutomountServiceAccountToken) && isFalse(defaults.AutomountServiceAccountToken) {
		refuse("automount_service_account_token", "ask for the token that the runner withholds")
	}
	if own.RuntimeClass != "" && defaults.RuntimeClass != "" && own.RuntimeClass != defaults.RuntimeClass {
		refuse("runtime_class", "replace the runner's class")
	}
	if strings.HasPrefix(own.PriorityClass, "system-") {
		refuse("priority_class", "name a system class")
	}
	if own.Affinity != nil && len(in.Config.Untrusted.Nodes) > 0 && (own.Affinity.NodeAffinity != nil || defaults.Affinity != nil) {
		refuse("affinity", "choose nodes, while DRONE_UNTRUSTED_NODES is set,")
	}
	return errors.Join(errs...)
}

// loosening names the fields that may add a privilege, or that would override
// one which the operator has set for the whole pod.
func loosening(fields, operators map[string]any) []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		theirs, overrides := operators[name]
		if !harmless(name, fields[name]) || (overrides && !reflect.DeepEqual(theirs, fields[name])) {
			names = append(names, name)
		}
	}
	return names
}

// harmless knows the safe values of a security context's fields, so that a
// field which Kubernetes adds later is refused until someone has judged it.
func harmless(name string, value any) bool {
	switch v := value.(type) {
	case *bool:
		if name == "runAsNonRoot" || name == "readOnlyRootFilesystem" {
			return *v
		}
		return !*v && (name == "privileged" || name == "allowPrivilegeEscalation")
	case *int64:
		return *v != 0 && (name == "runAsUser" || name == "runAsGroup" || name == "fsGroup")
	case *corev1.Capabilities:
		return len(v.Add) == 0
	case *corev1.SeccompProfile:
		return v.Type == corev1.SeccompProfileTypeRuntimeDefault
	case *corev1.AppArmorProfile:
		return v.Type == corev1.AppArmorProfileTypeRuntimeDefault
	default:
		return name == "fsGroupChangePolicy"
	}
}

func isTrue(flag *bool) bool  { return flag != nil && *flag }
func isFalse(flag *bool) bool { return flag != nil && !*flag }
