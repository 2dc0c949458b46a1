package pipeline

import corev1 "k8s.io/api/core/v1"

// checkTrust refuses what only a trusted repository may do.
func (l *linter) checkTrust() {
	for _, s := range l.allSteps() {
		if s.Privileged {
			l.distrust(s.Place, "privileged", "run privileged")
		}
	}
	for _, v := range l.Volumes {
		for _, source := range v.sources() {
			if source != "temp" {
				l.distrust(v.Place, source, "use a "+source+" volume")
			} else if v.Temp.Memory {
				l.distrust(v.Place, "temp.medium", "use a memory volume")
			}
		}
	}
	for _, key := range privileges(l.Controls) {
		l.distrust(l.Place, key, "loosen the isolation of its containers")
	}
}

func (l *linter) distrust(at Place, key, action string) {
	l.refuse(at, key, "%s: an untrusted repository cannot %s; remove it, or ask a Drone administrator to mark the repository as trusted", key, action)
}

// privileges lists the keys of the security contexts that give a container more
// than it has by default. An operator who lets pipelines set a context, so that
// they can choose a user, does not mean to hand out privileged by another name.
func privileges(c Controls) []string {
	var keys []string
	add := func(key string, set bool) {
		if set {
			keys = append(keys, key)
		}
	}
	if s := c.SecurityContext; s != nil {
		add("security_context.privileged", isTrue(s.Privileged))
		add("security_context.capabilities.add", s.Capabilities != nil && len(s.Capabilities.Add) > 0)
		add("security_context.procMount", s.ProcMount != nil && *s.ProcMount != corev1.DefaultProcMount)
		add("security_context.seccompProfile", changesSeccomp(s.SeccompProfile))
		add("security_context.appArmorProfile", changesAppArmor(s.AppArmorProfile))
		add("security_context.seLinuxOptions", s.SELinuxOptions != nil)
		add("security_context.windowsOptions", reachesWindowsHost(s.WindowsOptions))
	}
	if s := c.PodSecurityContext; s != nil {
		add("pod_security_context.sysctls", len(s.Sysctls) > 0)
		add("pod_security_context.seccompProfile", changesSeccomp(s.SeccompProfile))
		add("pod_security_context.appArmorProfile", changesAppArmor(s.AppArmorProfile))
		add("pod_security_context.seLinuxOptions", s.SELinuxOptions != nil)
		add("pod_security_context.windowsOptions", reachesWindowsHost(s.WindowsOptions))
	}
	return keys
}

func isTrue(b *bool) bool { return b != nil && *b }

func changesSeccomp(p *corev1.SeccompProfile) bool {
	return p != nil && p.Type != corev1.SeccompProfileTypeRuntimeDefault
}

func changesAppArmor(p *corev1.AppArmorProfile) bool {
	return p != nil && p.Type != corev1.AppArmorProfileTypeRuntimeDefault
}

func reachesWindowsHost(o *corev1.WindowsSecurityContextOptions) bool {
	return o != nil && (isTrue(o.HostProcess) || o.GMSACredentialSpec != nil || o.GMSACredentialSpecName != nil)
}
