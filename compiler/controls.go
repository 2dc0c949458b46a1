package compiler

// applyControls puts the pod controls into the pod.
func applyControls(d *draft) (err error) {
	for _, key := range d.Pipeline.Controls.Keys() {
		if !d.Config.Pod.Allows(key) {
			d.warnf("%s", d.Pipeline.Place.Problem(key, "%s is ignored: the runner's operator has not listed it in DRONE_POD_ALLOWED_CONTROLS", key))
		}
	}
	if withheld := d.rules.Withheld(); withheld != "" {
		d.warnf("%s", withheld)
	}
	if d.controls, err = d.rules.Controls(); err != nil {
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

func onlyIf[T any](keep bool, value T) (kept T) {
	if keep {
		return value
	}
	return kept
}

func isTrue(flag *bool) bool { return flag != nil && *flag }
