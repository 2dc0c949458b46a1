package compiler

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	restrictedSetting = "DRONE_POD_SECURITY=restricted"
	nonRootID         = int64(1000)
	nonRootHome       = "/home/drone"
)

// restrict fills in what the restricted Pod Security level asks for, wherever
// nothing else has set it.
func restrict(d *draft) {
	pod := cmp.Or(d.pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	d.pod.Spec.SecurityContext = pod
	pod.RunAsNonRoot = cmp.Or(pod.RunAsNonRoot, new(true))
	if d.onWindows() {
		// The level asks no more of a pod that says it is for Windows.
		d.pod.Spec.OS = &corev1.PodOS{Name: corev1.Windows}
		pod.WindowsOptions = cmp.Or(pod.WindowsOptions, &corev1.WindowsSecurityContextOptions{RunAsUserName: new("ContainerUser")})
		return
	}
	pod.RunAsUser = cmp.Or(pod.RunAsUser, new(nonRootID))
	pod.RunAsGroup = cmp.Or(pod.RunAsGroup, new(nonRootID))
	pod.FSGroup = cmp.Or(pod.FSGroup, new(nonRootID))
	pod.SeccompProfile = cmp.Or(pod.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	for i := range d.pod.Spec.InitContainers {
		dropPrivileges(&d.pod.Spec.InitContainers[i])
	}
	for _, s := range d.steps {
		dropPrivileges(&s.container)
		// Each step has a home of its own, or the clone step's .netrc would reach all.
		if name := "home-" + strconv.Itoa(s.Number); !s.mountsAt(nonRootHome) {
			d.addVolume(name, emptyDir())
			s.mount(corev1.VolumeMount{Name: name, MountPath: nonRootHome})
		}
	}
}

func dropPrivileges(c *corev1.Container) {
	context := cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	c.SecurityContext = context
	context.AllowPrivilegeEscalation = cmp.Or(context.AllowPrivilegeEscalation, new(false))
	context.Capabilities = cmp.Or(context.Capabilities, &corev1.Capabilities{})
	context.Capabilities.Drop = []corev1.Capability{"ALL"}
}

// nonRootVariables let ordinary images work as a user that they do not know.
// The workspace belongs to root, and Git refuses such a directory unless told.
func (d *draft) nonRootVariables() map[string]string {
	return map[string]string{
		"HOME":               nonRootHome,
		"GIT_CONFIG_COUNT":   "1",
		"GIT_CONFIG_KEY_0":   "safe.directory",
		"GIT_CONFIG_VALUE_0": d.workspace,
	}
}

// enterLater returns the command with which a step enters its directory in the
// workspace. As the container's own, the runtime would make it when the pod
// starts, for root, and no step could write there, not even the clone step.
func enterLater(d *draft, s *step) []string {
	dir := s.container.WorkingDir
	if !d.restricted() || !strings.HasPrefix(path.Clean(dir), d.workspace+"/") {
		return nil
	}
	if !s.hasScript() {
		s.warnf("with %s, the working_dir of a step without commands is made for root, and no step can write to it", restrictedSetting)
		return nil
	}
	s.container.WorkingDir = d.workspace
	quoted := "'" + strings.ReplaceAll(dir, "'", `'\''`) + "'"
	return []string{"mkdir -p " + quoted + "; cd " + quoted}
}

// checkRestricted names the step or volume for which the API server would
// refuse the whole pod.
func checkRestricted(d *draft) error {
	if !d.restricted() {
		return nil
	}
	if fault := podFault(d.pod.Spec); fault != "" {
		return fmt.Errorf("the pod has %s, which %s forbids: remove it from the pipeline, the policy or the runner's settings", fault, restrictedSetting)
	}
	for i, s := range d.steps {
		context := d.pod.Spec.Containers[i].SecurityContext
		if context != nil && isTrue(context.Privileged) {
			return s.errorf("image", "%s runs privileged here, which %s forbids: use an image that needs no privileges, or another runner", s.image.repository, restrictedSetting)
		}
		if fault := containerFault(context); fault != "" {
			return s.errorf("", "its security context has %s, which %s forbids: remove that field", fault, restrictedSetting)
		}
	}
	return nil
}

func podFault(spec corev1.PodSpec) string {
	for _, v := range spec.Volumes {
		if v.HostPath != nil {
			return "a host volume for " + v.HostPath.Path
		}
	}
	if spec.HostNetwork || spec.HostPID || spec.HostIPC {
		return "hostNetwork, hostPID or hostIPC"
	}
	pod := cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	return containerFault(&corev1.SecurityContext{RunAsNonRoot: pod.RunAsNonRoot, SeccompProfile: pod.SeccompProfile, AppArmorProfile: pod.AppArmorProfile})
}

func containerFault(c *corev1.SecurityContext) string {
	switch {
	case c == nil:
		return ""
	case isTrue(c.AllowPrivilegeEscalation):
		return "allowPrivilegeEscalation: true"
	case isFalse(c.RunAsNonRoot):
		return "runAsNonRoot: false"
	case c.Capabilities != nil && slices.ContainsFunc(c.Capabilities.Add, func(c corev1.Capability) bool { return c != "NET_BIND_SERVICE" }):
		return "capabilities.add"
	case c.SeccompProfile != nil && c.SeccompProfile.Type == corev1.SeccompProfileTypeUnconfined:
		return "an Unconfined seccompProfile"
	case c.AppArmorProfile != nil && c.AppArmorProfile.Type == corev1.AppArmorProfileTypeUnconfined:
		return "an Unconfined appArmorProfile"
	case c.ProcMount != nil && *c.ProcMount != corev1.DefaultProcMount:
		return "procMount"
	}
	return ""
}
