package compiler

import (
	"errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/validity"
)

// checkPlacement gives a line to what the API server would refuse without one.
// It sees only what reached the pod, so a value that a policy replaces may be
// anything. The policy's own values and the runner's have been checked before.
func checkPlacement(d *draft) error {
	spec := d.pod.Spec
	errs := []error{
		d.at("metadata.namespace", validity.Namespace(d.Namespace())),
		d.at("service_account_name", validity.Name(spec.ServiceAccountName)),
		d.at("node_name", validity.Name(spec.NodeName)),
		d.at("node_selector", validity.Labels(spec.NodeSelector)),
	}
	for _, toleration := range spec.Tolerations {
		errs = append(errs, d.at("tolerations", validity.Toleration(toleration)))
	}
	for _, alias := range spec.HostAliases {
		errs = append(errs, d.at("host_aliases", validity.IP(alias.IP)))
	}
	if spec.DNSConfig != nil {
		for _, server := range spec.DNSConfig.Nameservers {
			errs = append(errs, d.at("dns_config.nameservers", validity.IP(server)))
		}
	}
	return errors.Join(errs...)
}

// at puts a fault, if there is one, at a key of the pipeline.
func (d *draft) at(key string, fault error) error {
	if fault == nil {
		return nil
	}
	return d.Pipeline.Place.Problem(key, "%s: %v", key, fault)
}
