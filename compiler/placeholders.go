package compiler

import (
	"cmp"
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

const (
	workspaceDirVariable = "DRONE_WORKSPACE_SUBPATH"
	programVariable      = "DRONE_STEP_PROGRAM"
)

// divertProgram lets the placeholder start in the container of a step with a program of its own. The kubelet
// expands a command's variables at each start, and the placeholder's shell only waits, whatever its arguments.
func divertProgram(d *draft, s *step) {
	annotations, current := d.pod.Annotations, plan.ProgramAnnotation(s.Container)
	program, idle := s.source.Entrypoint[0], script.Step{Windows: d.onWindows()}.Command()[0]
	annotations[plan.EntrypointAnnotation(s.Container)], annotations[plan.IdleAnnotation(s.Container)] = program, idle
	annotations[current] = cmp.Or(onlyIf(s.Start.Late, idle), program)
	s.container.Env = append(s.container.Env, corev1.EnvVar{Name: programVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: annotationField(current)}})
	s.container.Command[0] = "$(" + programVariable + ")"
}

// divertPlaceholders keeps a late step's working directory and mount points out of the workspace until
// its turn, so that an earlier "mkdir site" or "git clone URL ." works. The runtime makes them for the
// placeholder too, and only a container's image can change. But the kubelet expands a subPathExpr at each
// start. So such a placeholder gets a directory beside the workspace, which moves down in its volume.
//
// It follows the policy's patch, whose own containers may mount that volume.
func divertPlaceholders(d *draft) error {
	// A volume that a patch has put in its place may have a layout that others rely on.
	isOurs := slices.ContainsFunc(d.pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Name == workspaceVolume && (v.EmptyDir != nil || v.Ephemeral != nil)
	})
	if !isOurs || d.onWindows() {
		return nil
	}
	roots := map[string]string{}
	for i, s := range d.steps {
		c := &d.pod.Spec.Containers[i]
		if !s.Start.Late || s.Start.Gated || followsOnlySetup(d, s) || !needsDirIn(c, d.workspace) {
			continue
		}
		annotation := plan.WorkspaceAnnotation(c.Name)
		d.pod.Annotations[annotation] = "placeholder-" + strconv.Itoa(s.Number)
		c.Env = append(c.Env, corev1.EnvVar{Name: workspaceDirVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: annotationField(annotation)}})
		roots[c.Name] = "$(" + workspaceDirVariable + ")"
	}
	if len(roots) == 0 {
		return nil
	}
	for _, c := range slices.Concat(d.pod.Spec.InitContainers, d.pod.Spec.Containers) {
		moveWorkspaceMounts(c.VolumeMounts, cmp.Or(roots[c.Name], plan.WorkspaceDir))
	}
	return nil
}

func needsDirIn(c *corev1.Container, workspace string) bool {
	return isBelow(c.WorkingDir, workspace) || slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return isBelow(m.MountPath, workspace) })
}

func moveWorkspaceMounts(mounts []corev1.VolumeMount, root string) {
	for i, m := range mounts {
		if m.Name == workspaceVolume {
			mounts[i].SubPath, mounts[i].SubPathExpr = "", path.Join(root, escape(m.SubPath), m.SubPathExpr)
		}
	}
}
