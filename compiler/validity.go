package compiler

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

// checkPlacement gives a line to what the API server would refuse without one.
// It sees only what reached the pod, so a value that a policy replaces may be anything.
func checkPlacement(d *draft) error {
	spec, own, policy := d.pod.Spec, d.Pipeline, d.policy()
	var errs []error
	if name := d.Namespace(); name != "" && len(validation.IsDNS1123Label(name)) > 0 {
		errs = append(errs, d.blame("metadata.namespace", onlyIf(policy.Metadata.Namespace != "", "metadata.namespace"), notAName(name)))
	}
	if name := spec.ServiceAccountName; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		errs = append(errs, d.blame("service_account_name", onlyIf(policy.ServiceAccount != "", "service_account"), notAName(name)))
	}
	if name := spec.NodeName; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		errs = append(errs, d.blame("node_name", "", notAName(name)))
	}
	if err := config.CheckLabels("a label", spec.NodeSelector); err != nil {
		errs = append(errs, d.blame("node_selector", onlyIf(policy.NodeSelector != nil, "node_selector"), err))
	}
	for _, alias := range spec.HostAliases {
		errs = append(errs, d.blame("host_aliases", "", checkIP(alias.IP)))
	}
	if own.DNSConfig != nil {
		for _, server := range own.DNSConfig.Nameservers {
			errs = append(errs, d.blame("dns_config.nameservers", "", checkIP(server)))
		}
	}
	return errors.Join(errs...)
}

// blame puts a fault at the policy's key, if one is given, and else at the pipeline's.
func (d *draft) blame(key, policyKey string, fault error) error {
	switch {
	case fault == nil:
		return nil
	case policyKey != "":
		return d.policy().Place.Problem(policyKey, "%s: %v", policyKey, fault)
	}
	return d.Pipeline.Place.Problem(key, "%s: %v", key, fault)
}

func notAName(name string) error {
	return fmt.Errorf("%q is not a name in Kubernetes; use lower-case letters, digits and '-'", name)
}

func checkIP(text string) error {
	if len(validation.IsValidIPForLegacyField(nil, text, false, nil)) > 0 {
		return fmt.Errorf("%q is not an IP address, such as 10.0.0.1", text)
	}
	return nil
}
