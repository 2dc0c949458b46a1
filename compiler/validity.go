package compiler

import (
	"errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/validity"
)

// checkPlacement reports, at its line, a value that the API server would refuse. It checks only what reached
// the pod, so a value that a policy replaces may be anything. The policy's and the runner's values were checked when they were loaded.
func checkPlacement(d *draft) error {
	spec := d.pod.Spec
	errs := []error{
		d.problemAt("metadata.namespace", validity.Namespace(d.Namespace())),
		d.problemAt("service_account_name", validity.Name(spec.ServiceAccountName)),
		d.problemAt("node_name", validity.Name(spec.NodeName)),
		d.problemAt("node_selector", validity.Labels(spec.NodeSelector)),
	}
	for _, toleration := range spec.Tolerations {
		errs = append(errs, d.problemAt("tolerations", validity.Toleration(toleration)))
	}
	for _, alias := range spec.HostAliases {
		errs = append(errs, d.problemAt("host_aliases", validity.IP(alias.IP)))
	}
	if spec.DNSConfig != nil {
		for _, server := range spec.DNSConfig.Nameservers {
			errs = append(errs, d.problemAt("dns_config.nameservers", validity.IP(server)))
		}
	}
	return errors.Join(errs...)
}
