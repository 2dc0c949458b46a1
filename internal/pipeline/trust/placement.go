package trust

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/drone/runner-go/manifest"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// MayLabelNamespace tells whether the pipeline's labels also go on a per-stage
// namespace, where labels choose the Pod Security level and open network policies.
func (r Rules) MayLabelNamespace() bool { return r.Rights().Placement }

// MayClearNodeSelector tells whether an empty node_selector lifts the default
// one, which reaches every node without naming any.
func (r Rules) MayClearNodeSelector() bool {
	return r.Rights().Placement || !r.Config.Untrusted.LimitsSelectors()
}

// checkNamespace applies a namespace's rule to every repository. A namespace with no rule needs the right Placement.
func (r Rules) checkNamespace() error {
	name := r.Pipeline.Metadata.Namespace
	patterns, ruled := r.Config.Namespace.Rules[name]
	isListed := len(patterns) > 0 && pipeline.Allows(manifest.Condition{Include: patterns}, r.Repo.Slug)
	changesNothing := name == "" || name == r.Config.Namespace.Default || r.Policy.Metadata.Namespace != ""
	if isListed || !ruled && (changesNothing || r.Rights().Placement) {
		return nil
	}
	slug := cmp.Or(r.Repo.Slug, "OWNER/NAME") // the command line knows none without a Git remote
	return r.Pipeline.Place.Problem("metadata.namespace",
		"repository %q may not use the namespace %q: remove metadata.namespace, or ask the runner's operator to add %q to DRONE_NAMESPACE_RULES",
		slug, name, name+":"+slug)
}

// checkOwnAccount keeps the runner's own account, which can read every build's
// secrets, from a pipeline that picks it by its name or by its namespace.
func (r Rules) checkOwnAccount() error {
	if !r.Config.Runner.ServiceAccount.Is(r.Namespace, cmp.Or(r.ServiceAccount, "default")) {
		return nil
	}
	key := "service_account_name"
	if !r.namesAccount() {
		key = "metadata.namespace"
		if r.Policy.Metadata.Namespace != "" || r.Namespace == r.Config.Namespace.Default || r.Namespace == "" {
			return nil
		}
	}
	return r.Pipeline.Place.Problem(key, "%s cannot use the runner's own service account %q, which %s picks: %s",
		r.describeBuild(), r.Config.Runner.ServiceAccount.Name, key, r.askForTrust())
}

func (r Rules) namesAccount() bool {
	return r.Pipeline.ServiceAccount != "" && r.Policy.ServiceAccount == ""
}

func (r Rules) checkAccount() error {
	name := r.Pipeline.ServiceAccount
	if !r.namesAccount() || name == cmp.Or(r.Config.Pod.ServiceAccount, "default") || r.Config.Untrusted.ServiceAccounts.Matches(name) {
		return nil
	}
	return r.Pipeline.Place.Problem("service_account_name",
		"%s cannot use the service account %q: remove service_account_name, or ask the runner's operator to add it to DRONE_UNTRUSTED_SERVICE_ACCOUNTS",
		r.describeBuild(), name)
}

// checkNodes covers each way in which a pipeline can pick a node.
func (r Rules) checkNodes() error {
	p := r.Pipeline
	var errs []error
	check := func(key, named string) {
		if entry, allowed := r.Config.Untrusted.AllowsNode(key, named); !allowed {
			errs = append(errs, p.Place.Problem(key, "%s cannot name %q in %s: remove it, or ask the runner's operator to add %q to DRONE_UNTRUSTED_NODES",
				r.describeBuild(), named, key, entry))
		}
	}
	if p.NodeName != "" {
		check("node_name", p.NodeName)
	}
	if r.Policy.NodeSelector == nil && r.Config.Untrusted.LimitsSelectors() {
		for _, key := range slices.Sorted(maps.Keys(p.NodeSelector)) {
			check("node_selector", key+"="+p.NodeSelector[key])
		}
	}
	if len(r.Policy.Tolerations) == 0 {
		for _, t := range p.Tolerations {
			check("tolerations", toleratedTaints(t))
		}
	}
	return errors.Join(errs...)
}

// toleratedTaints spells the taints that a toleration covers, with * for any.
func toleratedTaints(t corev1.Toleration) string {
	if t.Operator == corev1.TolerationOpEqual || t.Operator == "" {
		return t.Key + "=" + t.Value
	}
	return cmp.Or(t.Key, "*") + "=*"
}
