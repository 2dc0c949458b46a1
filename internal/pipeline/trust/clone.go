package trust

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// SharesCredentials is true if every step may have the clone credentials.
func (r Rules) SharesCredentials() bool {
	return r.Rights().Credentials && !r.Config.Runner.NetrcCloneOnly
}

// CloneAloneHasCredentials is true if there are clone credentials, and only the clone step gets them.
func (r Rules) CloneAloneHasCredentials() bool { return r.hasCredentials() && !r.SharesCredentials() }

func (r Rules) hasCredentials() bool { return r.Netrc != nil && r.Netrc.Machine != "" }

// IsolatesClone is true if the pipeline must have no say in what the clone step
// runs, or whom it talks to. Beside what this file takes out, that means:
//
//   - No image of the pipeline starts until the clone step has ended. It would
//     share the network, and the workspace with Git's hooks and settings.
//   - The clone step has the workspace at the default path. At another, the
//     files that it checks out could be its own libraries or certificates.
func (r Rules) IsolatesClone() bool { return r.CloneAloneHasCredentials() && !r.Rights().Privileges }

// WhyIsolated returns the reason of IsolatesClone.
func (r Rules) WhyIsolated() string {
	if r.FromFork() {
		return "because this step alone has the clone credentials in " + r.describeBuild()
	}
	return "because this step alone has the clone credentials (DRONE_NETRC_CLONE_ONLY) and the repository is not trusted"
}

// CloneVariables returns those of the repository's variables that the clone step
// may have. Git, its helpers and the shell read too many to list the harmful ones.
func (r Rules) CloneVariables(own map[string]string) map[string]string {
	kept := maps.Clone(own)
	if r.IsolatesClone() {
		maps.DeleteFunc(kept, func(name, _ string) bool { return name != "GIT_LFS_SKIP_SMUDGE" })
	}
	return kept
}

// plainOption matches a resolver option that chooses no server and no name.
// Kubernetes writes options into resolv.conf as they are, line ends included.
var plainOption = regexp.MustCompile(`^[a-z0-9-]+:[0-9]*$`)

// CloneDNS splits a pipeline's dns_config into what an isolated clone step can
// share, and the keys that are left out.
func CloneDNS(dns *corev1.PodDNSConfig) (kept *corev1.PodDNSConfig, leftOut []string) {
	if dns == nil {
		return nil, nil
	}
	options := slices.DeleteFunc(slices.Clone(dns.Options), func(o corev1.PodDNSConfigOption) bool {
		return !plainOption.MatchString(o.Name + ":" + ptr.Deref(o.Value, ""))
	})
	if len(dns.Nameservers) > 0 {
		leftOut = append(leftOut, "dns_config.nameservers")
	}
	if len(dns.Searches) > 0 {
		leftOut = append(leftOut, "dns_config.searches")
	}
	if len(options) < len(dns.Options) {
		leftOut = append(leftOut, "the malformed dns_config.options")
	}
	if len(options) > 0 {
		kept = &corev1.PodDNSConfig{Options: options}
	}
	return kept, leftOut
}

// CloneAliases splits the pod's host aliases, those of services among them,
// into what an isolated clone step can share, and the names that are left out:
// those of the Git server, and of the proxies in the clone step's variables.
func (r Rules) CloneAliases(aliases []corev1.HostAlias, variables map[string]string) (kept []corev1.HostAlias, leftOut []string) {
	guarded := []string{hostOf(r.Netrc.Machine), hostOf(r.Repo.HTTPURL)}
	for name, value := range variables {
		if isProxy.MatchString(name) {
			guarded = append(guarded, hostOf(value))
		}
	}
	for _, alias := range aliases {
		var names []string
		for _, name := range alias.Hostnames {
			if slices.Contains(guarded, hostOf(name)) {
				leftOut = append(leftOut, name)
			} else {
				names = append(names, name)
			}
		}
		if len(names) > 0 {
			kept = append(kept, corev1.HostAlias{IP: alias.IP, Hostnames: names})
		}
	}
	return kept, leftOut
}

var isProxy = regexp.MustCompile(`(?i)^(https?|all)_proxy$`)

// hostOf reads a URL, a host with a port, or a host.
func hostOf(address string) string {
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address = rest
	}
	// A proxy's password is often not escaped as a URL needs.
	address, _, _ = strings.Cut(address, "/")
	host := &url.URL{Host: address[strings.LastIndex(address, "@")+1:]}
	return strings.TrimSuffix(strings.ToLower(host.Hostname()), ".")
}
