package compiler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// choosePrivileges decides which steps run privileged, which confined, and which run a Docker daemon. A pod cannot have both kinds of privileges.
func choosePrivileges(d *draft) error {
	common, steering := d.rules.CommonPrivileges(d.controls), d.rules.SharedSteering(d.workspace)
	for _, s := range d.steps {
		s.privileges, s.runsDaemon = common, s.servesSocket
		if s.isClone || s.servesSocket {
			continue
		}
		asked := trust.Step{
			Source: s.source, Image: s.image, Variables: d.values(s.variables),
			Shared: d.shared, Workspace: d.workspace, SharedSteering: steering, HasSocket: s.hasSocket(),
		}
		var warning string
		if common != trust.Privileged {
			s.privileges, warning = d.rules.Privileges(asked)
		}
		if warning != "" {
			s.warnf("%s", warning)
		}
		s.runsDaemon = s.privileges != trust.Unprivileged && !d.onWindows() && asked.StartsDaemon()
	}
	if err := chooseSocketPrivileges(d); err != nil {
		return err
	}
	if confined, privileged := d.firstWith(trust.Confined), d.firstWith(trust.Privileged); confined != nil && privileged != nil {
		return confined.errorf("image", "%s runs in a user namespace here, which cannot share a pod with the privileged step %q: move it to a pipeline of its own%s",
			confined.image.Repository, privileged.Name, onlyIf(d.rules.Rights().Privileges, ", or give it privileged: true"))
	}
	return nil
}

func (d *draft) firstWith(privileges trust.Privileges) *step {
	for _, s := range d.steps {
		if s.privileges == privileges {
			return s
		}
	}
	return nil
}

// confineBuilders puts the pod into a user namespace if it has a confined step, and gives such steps the programs that let Docker work there.
func confineBuilders(d *draft) error {
	if d.firstWith(trust.Confined) == nil {
		return nil
	}
	d.pod.Spec.HostUsers = new(false)
	mounts := d.addShims(plan.ConfinementVolume, script.ConfinementShims())
	for _, s := range d.steps {
		if s.privileges != trust.Confined {
			continue
		}
		for _, m := range mounts {
			if s.mountsAt(m.MountPath) {
				return s.errorf("volumes", "no volume can be mounted at %s, where the runner has a program that Docker needs in a user namespace: choose another path", m.MountPath)
			}
			s.mount(m)
		}
	}
	return nil
}

// dropReadOnlyMounts protects the read-only volumes that outlive the pod. The runtime makes a mount read-only from
// inside the user namespace, so the kernel does not lock that flag, and a confined step may clear it.
// It runs after the policy's patch, since a pipeline gets a patch's mounts by giving a step the patched container's name.
func dropReadOnlyMounts(d *draft) error {
	isProtected := func(m corev1.VolumeMount) bool {
		return slices.ContainsFunc(d.pod.Spec.Volumes, func(v corev1.Volume) bool {
			claim := v.PersistentVolumeClaim
			return v.Name == m.Name && (v.HostPath != nil && m.ReadOnly || claim != nil && (claim.ReadOnly || m.ReadOnly))
		})
	}
	for i, s := range d.steps {
		if s.privileges != trust.Confined {
			continue
		}
		container, step := &d.pod.Spec.Containers[i], &d.plan.Steps[i]
		for _, m := range container.VolumeMounts {
			if isProtected(m) {
				step.Warnings = append(step.Warnings, m.MountPath+" is not mounted here, because a step that runs Docker could make it writable; "+
					"the runner's operator can replace the claim, or the entry of DRONE_RUNNER_VOLUMES, by a ConfigMap")
			}
		}
		container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, isProtected)
	}
	return nil
}

// grantPrivileges writes a step's privileges into its security context.
func grantPrivileges(context *corev1.SecurityContext, privileges trust.Privileges) {
	if isTrue(context.Privileged) {
		context.Privileged = nil
	}
	switch privileges {
	case trust.Privileged:
		// The API server refuses a privileged container that may not escalate.
		context.Privileged, context.AllowPrivilegeEscalation = new(true), nil
	case trust.Confined:
		// Docker mounts, makes a bridge, and enters the processes of a USER. It can mount /proc only where none of it is masked.
		context.Capabilities = &corev1.Capabilities{Add: []corev1.Capability{"SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE"}}
		context.ProcMount = new(corev1.UnmaskedProcMount)
		context.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined}
		context.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
		context.AllowPrivilegeEscalation = nil
	}
}
