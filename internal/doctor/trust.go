package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// checkTrust warns of each setting that gives untrusted builds more than they have by default.
func checkTrust(r *report, c *config.Config) {
	var err error
	findings := policiesTrustingForks(c)
	if !c.Limit.Trusted {
		toForks, forksErr := grantedToForks(c)
		toAll, allErr := grantedByPolicies(c)
		err = cmp.Or(forksErr, allErr)
		findings = slices.Concat(grantedPrivileges(c), grantedVolumes(c), grantedAccounts(c), grantedPlacement(c), grantedControls(c), findings, toForks, toAll)
	}
	for _, finding := range findings {
		r.add(warning, "trust", finding)
	}
	if err != nil {
		r.add(unchecked, "trust", "an untrusted build's pod cannot be made: "+err.Error())
	} else if len(findings) == 0 {
		r.add(ok, "trust", "no setting loosens the rules for untrusted repositories and forks")
	}
}

func grantedPrivileges(c *config.Config) (findings []string) {
	if builtins := c.Runner.PrivilegedBuiltins; builtins != nil && *builtins {
		findings = append(findings, "DRONE_RUNNER_PRIVILEGED_BUILTINS=true gives every repository root on the node, through plugins/docker and its like\n"+
			"Unset it, and they run confined in untrusted repositories.")
	}
	if context := c.Pod.Controls.SecurityContext; context != nil && context.Privileged != nil && *context.Privileged {
		findings = append(findings, "DRONE_POD_CONTAINER_SECURITY_CONTEXT gives every repository root on the node, as it has privileged: true\n"+
			"Remove that, and let trusted repositories write it.")
	}
	if images := c.Runner.PrivilegedImages; len(images) > 0 {
		findings = append(findings, fmt.Sprintf("DRONE_RUNNER_PRIVILEGED_IMAGES gives every repository root on the node, through %s\n"+
			"Unset it, and let trusted repositories write privileged: true.", strings.Join(images, ", ")))
	}
	return findings
}

// grantedByPolicies finds the ways out of a container in policies that keep forks out, but name no repositories.
func grantedByPolicies(c *config.Config) (findings []string, err error) {
	forbiddenUnder := func(p *policy.Policy) ([]string, error) {
		pod, err := podUnder(*c, p, false)
		if err != nil {
			return nil, err
		}
		return aboveBaseline(pod)
	}
	ofRunner, err := forbiddenUnder(&policy.Policy{})
	reachable, _ := policy.Reachable(c.Policies)
	ofForks := policy.ReachableByForks(c.Policies)
	for _, p := range reachable {
		if slices.Contains(ofForks, p) || len(p.Match.Repo.Include) > 0 && p.Name != "default" {
			continue
		}
		forbidden, policyErr := forbiddenUnder(p)
		err = cmp.Or(err, policyErr)
		forbidden = slices.DeleteFunc(forbidden, func(what string) bool { return slices.Contains(ofRunner, what) })
		if len(forbidden) > 0 {
			findings = append(findings, fmt.Sprintf("the policy %s gives every repository %s\n"+
				"Move that to a policy whose match names the repositories that need it.", text.Quote(p.Name), strings.Join(forbidden, "; ")))
		}
	}
	return findings, err
}

func grantedVolumes(c *config.Config) (findings []string) {
	for _, m := range c.Runner.HostMounts() {
		switch {
		case strings.HasSuffix(m.HostPath, ".sock") || slices.Contains([]string{"", "/run", "/var", "/var/run"}, strings.TrimRight(m.HostPath, "/")):
			findings = append(findings, fmt.Sprintf("DRONE_RUNNER_VOLUMES lets every build, a fork's too, reach a socket of the node through %s, even if that is read-only\n"+
				"Remove it, and let trusted repositories mount a host volume.", m.HostPath))
		case !m.ReadOnly:
			findings = append(findings, fmt.Sprintf("DRONE_RUNNER_VOLUMES lets every build, a fork's too, change the node's %s for all others\nAdd :ro to it.", m.HostPath))
		}
	}
	return findings
}

func grantedAccounts(c *config.Config) (findings []string) {
	usual := cmp.Or(c.Pod.ServiceAccount, "default")
	if c.Runner.ServiceAccount.Is(c.Namespace.Default, usual) {
		findings = append(findings, fmt.Sprintf("builds run as the runner's own service account %q, which can read the secrets of all others\n"+
			"Set DRONE_NAMESPACE_DEFAULT or DRONE_SERVICE_ACCOUNT_DEFAULT to another.", usual))
	}
	others := slices.DeleteFunc(slices.Clone(c.Untrusted.ServiceAccounts), func(name string) bool { return name == usual })
	if len(others) > 0 {
		findings = append(findings, fmt.Sprintf("DRONE_UNTRUSTED_SERVICE_ACCOUNTS lets every repository run as %s, and a fork use a cloud identity that is bound to that\n"+
			"Give such an account in a policy that matches the repository and has \"fork: false\".", strings.Join(others, ", ")))
	}
	return findings
}

// grantedPlacement finds the wildcards that allow more than a taint with any value, or the repositories of one owner.
func grantedPlacement(c *config.Config) (findings []string) {
	isWide := func(pattern, separator string) bool {
		head, _, _ := strings.Cut(pattern, separator)
		return strings.ContainsAny(head, "*?[")
	}
	for _, entry := range c.Untrusted.Nodes {
		if isWide(entry, "=") {
			findings = append(findings, fmt.Sprintf("DRONE_UNTRUSTED_NODES lets every build, a fork's too, pick any node or taint that matches %q\nList them by name.", entry))
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(c.Namespace.Rules)) {
		if slices.ContainsFunc(c.Namespace.Rules[namespace], func(pattern string) bool { return isWide(pattern, "/") }) {
			findings = append(findings, fmt.Sprintf("DRONE_NAMESPACE_RULES opens the namespace %q to the repositories of any owner, and to their forks\n"+
				"Name the owners, as in acme/*.", namespace))
		}
	}
	return findings
}

func grantedControls(c *config.Config) (findings []string) {
	defaults := c.Pod.Controls
	for _, control := range []struct {
		key, gives string
		isBound    bool
	}{
		{"priority_class", "preempt other pods", false},
		{"runtime_class", "choose a runtime, with the nodes and tolerations of its class", defaults.RuntimeClass != ""},
		{"automount_service_account_token", "ask for a token that its service account withholds", defaults.AutomountServiceAccountToken != nil},
	} {
		if c.Pod.Allows(control.key) && !control.isBound {
			findings = append(findings, fmt.Sprintf("DRONE_POD_ALLOWED_CONTROLS lets an untrusted repository %s\nLeave %s out of it, and set that in a policy.", control.gives, control.key))
		}
	}
	return findings
}
