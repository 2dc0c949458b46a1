package trust

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// checkDockerKeys refuses what the Docker runner keeps for trusted repositories. A device needs a host volume, which is refused as such.
func (r Rules) checkDockerKeys() error {
	var faults yamldoc.Problems
	for _, s := range slices.Concat(r.Pipeline.Services, r.Pipeline.Steps) {
		refuse := func(key string, isSet bool, cure string) {
			if isSet {
				faults.Add(s.Place.Problem(key, "%s: %s cannot set this; %s", key, r.describeBuild(), cure))
			}
		}
		refuse("dns", len(s.Resolver.Servers) > 0, r.askForTrust())
		refuse("dns_search", len(s.Resolver.Searches) > 0, r.askForTrust())
		refuse("extra_hosts", len(s.Resolver.Hosts) > 0, r.askForTrust())
		refuse("shm_size", s.SharedMemory > 0, "mount a temp volume at /dev/shm instead, or "+r.cure())
	}
	return faults.Err()
}
