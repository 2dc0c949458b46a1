package compiler

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// secureContainers sets each container's user and privileges. The policy
// overrides the step, which overrides the other pod controls.
func secureContainers(d *draft) error {
	plugins := d.privilegedPlugins()
	container := cmp.Or(d.policy().Controls.SecurityContext, &corev1.SecurityContext{})
	pod := cmp.Or(d.policy().Controls.PodSecurityContext, &corev1.PodSecurityContext{})
	for _, s := range d.steps {
		context := cmp.Or(d.controls.SecurityContext.DeepCopy(), &corev1.SecurityContext{})
		context.RunAsUser = cmp.Or(container.RunAsUser, pod.RunAsUser, s.source.User, context.RunAsUser)
		context.RunAsGroup = cmp.Or(container.RunAsGroup, pod.RunAsGroup, s.source.Group, context.RunAsGroup)
		if container.Privileged == nil && (s.source.Privileged || (plugins[s.image.repository] && isPlainPlugin(d, s))) {
			// The API server refuses a privileged container that may not escalate.
			context.Privileged, context.AllowPrivilegeEscalation = new(true), nil
		}
		s.container.SecurityContext = onlyIf(*context != corev1.SecurityContext{}, context.DeepCopy())
	}
	for i := range d.pod.Spec.InitContainers {
		d.pod.Spec.InitContainers[i].SecurityContext = d.controls.SecurityContext.DeepCopy()
	}
	if d.restricted() {
		restrict(d)
	}
	passGroupDown(d)
	return checkUsers(d)
}

// passGroupDown moves a pod's group to its steps if the pod has no user.
// containerd cannot start such a pod, while a container takes its image's user.
func passGroupDown(d *draft) {
	pod := d.pod.Spec.SecurityContext
	if pod == nil || pod.RunAsGroup == nil || pod.RunAsUser != nil {
		return
	}
	for _, s := range d.steps {
		s.container.SecurityContext = cmp.Or(s.container.SecurityContext, &corev1.SecurityContext{})
		s.container.SecurityContext.RunAsGroup = cmp.Or(s.container.SecurityContext.RunAsGroup, pod.RunAsGroup)
	}
	d.pod.Spec.SecurityContext = pod.DeepCopy()
	d.pod.Spec.SecurityContext.RunAsGroup = nil
}

// privilegedPlugins are the repositories of the plugins that run Docker in Docker.
func (in Input) privilegedPlugins() map[string]bool {
	plugins := map[string]bool{"plugins/docker": true, "plugins/acr": true, "plugins/ecr": true, "plugins/gcr": true, "plugins/heroku": true}
	for _, name := range in.Config.Runner.PrivilegedImages {
		plugins[parseImage(name).repository] = true
	}
	return plugins
}

// systemDir matches where an image keeps the programs, libraries and settings
// that a workspace, and with it the repository's files, could cover.
var systemDir = regexp.MustCompile(`^/(usr|usr/local)$|^/((usr/|usr/local/)?(s?bin|lib[^/]*)|etc|root|run)(/|$)`)

// isPlainPlugin is true if the pipeline has no say in what the image runs.
func isPlainPlugin(d *draft, s *step) bool {
	if s.isClone || s.hasScript() || len(s.source.Command) > 0 {
		return false
	}
	names := slices.Concat(
		slices.Sorted(maps.Keys(s.source.Environment)),
		slices.Sorted(maps.Keys(d.Pipeline.Environment)),
		slices.Sorted(maps.Keys(d.Build.Params)),
	)
	var reason string
	switch at := slices.IndexFunc(names, steersPrograms); {
	case at >= 0:
		reason = "its environment has " + names[at]
	case len(s.source.Volumes) > 0:
		reason = "it mounts volumes"
	case s.source.Ready != nil && s.source.Ready.Command != "":
		reason = "its readiness check runs a command"
	case systemDir.MatchString(d.workspace):
		reason = "the workspace covers " + d.workspace
	default:
		return true
	}
	s.warnf("%s is not privileged here, because %s; a trusted repository can set privileged: true", s.image.repository, reason)
	return false
}

func steersPrograms(variable string) bool {
	switch variable {
	case "PATH", "HOME", "DOCKER_HOST", "DOCKER_OPTS", "XDG_RUNTIME_DIR", "ENV", "BASH_ENV":
		return true
	}
	return strings.HasPrefix(variable, "LD_")
}

// checkUsers refuses now what the kubelet would refuse at the step's turn.
func checkUsers(d *draft) error {
	pod := cmp.Or(d.pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	for _, s := range d.steps {
		own := cmp.Or(s.container.SecurityContext, &corev1.SecurityContext{})
		if user := cmp.Or(own.RunAsUser, pod.RunAsUser); user != nil && *user == 0 && isTrue(cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot)) {
			return s.errorf("user", "it runs as user 0, which %s forbids: remove user, or give another number",
				cmp.Or(onlyIf(d.restricted(), restrictedSetting), "the pod's runAsNonRoot"))
		}
	}
	return nil
}
