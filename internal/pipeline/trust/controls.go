package trust

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// Controls settles the pod controls: the policy's, else those of the pipeline's
// that the operator allows, else the runner's. An untrusted pipeline only adds
// to a default security context, since replacing one would shed what it forbids.
func (r Rules) Controls() (pipeline.Controls, error) {
	defaults, own := r.Config.Pod.Controls, r.allowedControls()
	if !r.Rights().Privileges {
		var podErr, containerErr error
		own.PodSecurityContext, podErr = fillIn(defaults.PodSecurityContext, own.PodSecurityContext)
		own.SecurityContext, containerErr = fillIn(defaults.SecurityContext, own.SecurityContext)
		if err := errors.Join(podErr, containerErr); err != nil {
			return pipeline.Controls{}, err
		}
	}
	settled := defaults.Overlay(own)
	r.withhold(&settled)
	settled = settled.Overlay(r.Policy.Controls)
	r.filterSyscalls(&settled)
	return settled, nil
}

// StepIDs returns the step's user and group where they are allowed, and a warning for each that is not.
// An untrusted step cannot replace an ID that the operator has set, since another ID may own the files or
// sockets of a volume. If the operator's ID is root, any other is allowed.
func (r Rules) StepIDs(s *pipeline.Step) (user, group *int64, warnings []string) {
	if r.Rights().Privileges {
		return s.User, s.Group, nil
	}
	allowed := func(key string, wanted, operators *int64) *int64 {
		if wanted == nil || operators == nil || *operators == 0 || *wanted == *operators {
			return wanted
		}
		warnings = append(warnings, s.Place.Problem(key, "%s: %d is ignored, as %s cannot replace the %s %d that the runner's operator has set: %s",
			key, *wanted, r.describeBuild(), key, *operators, r.askForTrust()).String())
		return nil
	}
	pod, container := r.operatorsContexts()
	user = allowed("user", s.User, cmp.Or(container.RunAsUser, pod.RunAsUser))
	group = allowed("group", s.Group, cmp.Or(container.RunAsGroup, pod.RunAsGroup))
	if group != nil && *group == 0 && r.Config.Pod.Security == config.Restricted {
		warnings = append(warnings, s.Place.Problem("group", "group: 0 is ignored, as DRONE_POD_SECURITY=restricted keeps %s out of root's group: %s", r.describeBuild(), r.askForTrust()).String())
		group = nil
	}
	return user, group, warnings
}

// operatorsContexts are the security contexts that a pipeline with no controls gets.
func (r Rules) operatorsContexts() (*corev1.PodSecurityContext, *corev1.SecurityContext) {
	policy, defaults := r.Policy.Controls, r.Config.Pod.Controls
	return cmp.Or(policy.PodSecurityContext, defaults.PodSecurityContext, &corev1.PodSecurityContext{}),
		cmp.Or(policy.SecurityContext, defaults.SecurityContext, &corev1.SecurityContext{})
}

// allowedControls is those of the pipeline's controls that the operator allows.
func (r Rules) allowedControls() pipeline.Controls {
	c, allows := r.Pipeline.Controls, r.Config.Pod.Allows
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

// fieldsOf returns the fields that are set, under their names in Kubernetes.
func fieldsOf[T corev1.SecurityContext | corev1.PodSecurityContext](context *T) map[string]any {
	fields := map[string]any{}
	if context == nil {
		return fields
	}
	for field, value := range reflect.ValueOf(*context).Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !value.IsZero() {
			fields[name] = value.Interface()
		}
	}
	return fields
}

// checkControls refuses what would give the pod more than it has
// without the pipeline's controls.
func (r Rules) checkControls() error {
	own, defaults := r.allowedControls(), r.Config.Pod.Controls
	var errs []error
	refuse := func(key, what string) {
		errs = append(errs, r.Pipeline.Place.Problem(key, "%s cannot %s in %s: %s", r.describeBuild(), what, key, r.askForTrust()))
	}
	pod, _ := r.operatorsContexts()
	for _, name := range looserFields(fieldsOf(own.PodSecurityContext), nil) {
		refuse("pod_security_context", "loosen "+name)
	}
	for _, name := range looserFields(fieldsOf(own.SecurityContext), fieldsOf(pod)) {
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
	if own.Affinity != nil && r.Config.Untrusted.LimitsSelectors() && (own.Affinity.NodeAffinity != nil || defaults.Affinity != nil) {
		refuse("affinity", "choose nodes, while DRONE_UNTRUSTED_NODES limits node_selector,")
	}
	return errors.Join(errs...)
}

// looserFields names the fields that may add a privilege, or that would override
// one which the operator has set for the whole pod.
func looserFields(fields, operators map[string]any) []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		theirs, overrides := operators[name]
		if !isHarmless(name, fields[name]) || (overrides && !reflect.DeepEqual(theirs, fields[name])) {
			names = append(names, name)
		}
	}
	return names
}

// isHarmless knows the safe values of a security context's fields, so that a
// field which Kubernetes adds later is refused until someone has judged it.
func isHarmless(name string, value any) bool {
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

// checkProfileAnnotations refuses the older way to lift AppArmor and seccomp.
func (r Rules) checkProfileAnnotations() error {
	for _, key := range slices.Sorted(maps.Keys(r.Metadata().Annotations)) {
		domain, _, _ := strings.Cut(key, "/")
		if strings.HasSuffix(domain, "apparmor.security.beta.kubernetes.io") || strings.HasSuffix(domain, "seccomp.security.alpha.kubernetes.io") {
			return r.Pipeline.Place.Problem("metadata.annotations", "%s cannot set the annotation %q: %s", r.describeBuild(), key, r.askForTrust())
		}
	}
	return nil
}
