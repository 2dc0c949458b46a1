package compiler

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
)

// applyControls puts the pod controls into the pod.
func applyControls(d *draft) (err error) {
	if withheld := d.rules.Withheld(); withheld != "" {
		d.warnf("%s", withheld)
	}
	d.controls, err = d.rules.Controls()
	if err != nil {
		return err
	}
	if err := checkUnlistedControls(d); err != nil {
		return err
	}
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

// checkUnlistedControls warns of the pipeline's controls that the operator does not allow. It refuses one that would
// confine the build, since the build would otherwise run with more rights than its author meant. A control that the policy sets is only warned of.
func checkUnlistedControls(d *draft) error {
	const unlisted = "the runner's operator has not listed it in DRONE_POD_ALLOWED_CONTROLS"
	wanted, settled, has := d.Pipeline.Controls, d.controls, equality.Semantic.DeepDerivative
	lacksConfinement := map[string]bool{
		"pod_security_context":            !has(wanted.PodSecurityContext, settled.PodSecurityContext),
		"security_context":                !has(wanted.SecurityContext, settled.SecurityContext),
		"runtime_class":                   wanted.RuntimeClass != settled.RuntimeClass,
		"automount_service_account_token": !isTrue(wanted.AutomountServiceAccountToken) && !has(wanted.AutomountServiceAccountToken, settled.AutomountServiceAccountToken),
	}
	for _, key := range wanted.Keys() {
		switch {
		case d.Config.Pod.Allows(key):
		case lacksConfinement[key] && !slices.Contains(d.policy().Controls.Keys(), key):
			return d.Pipeline.Place.Problem(key, "%s cannot be set, as %s; ask for that, or remove the key to run without it", key, unlisted)
		default:
			d.warnf("%s", d.Pipeline.Place.Problem(key, "%s is ignored: %s", key, unlisted))
		}
	}
	return nil
}
