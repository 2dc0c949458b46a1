package pipeline

import (
	"net/netip"
	"regexp"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// Resolver is how one step of a Docker pipeline resolves names, where that differs from its pod.
type Resolver struct {
	// Servers and Searches each take the place of the pod's. A search domain of "." stands for none.
	Servers  []netip.Addr
	Searches []string
	// Hosts are added to the pod's.
	Hosts []Host
}

// Host is a line of /etc/hosts.
type Host struct {
	Name    string
	Address netip.Addr
}

var hostsName = regexp.MustCompile(`^[\w.-]{1,253}$`)

// FitsHostsFile is true of a name that resolvers find in /etc/hosts. Kubernetes takes fewer as a host alias.
func FitsHostsFile(name string) bool { return hostsName.MatchString(name) }

func decodeAddress(n node) netip.Addr { return parseAddress(n, n.Text()) }

func parseAddress(n node, word string) netip.Addr {
	address, err := netip.ParseAddr(strings.TrimSpace(word))
	if err != nil || address.Zone() != "" {
		n.Errorf("%s is not an IP address; write one such as 192.0.2.1", yamldoc.Quote(word))
	}
	return address
}

func decodeSearchDomain(n node) string {
	domain := strings.TrimSpace(n.Text())
	if !FitsHostsFile(domain) {
		n.Errorf("%s is not a domain; write one such as example.com", yamldoc.Quote(domain))
	}
	return domain
}

func decodeExtraHost(n node) Host {
	name, address, found := strings.Cut(n.Text(), ":")
	name = strings.TrimSpace(name)
	switch {
	case !found || !FitsHostsFile(name):
		n.Errorf("write a name and its address, such as \"git.example.com:192.0.2.1\"")
	case strings.TrimSpace(address) == "host-gateway":
		n.Errorf("host-gateway is the Docker host, and a pod has none; write the address of the machine that the step has to reach")
	default:
		return Host{Name: name, Address: parseAddress(n, address)}
	}
	return Host{}
}

// checkNetworkMode accepts Docker's default bridge, from which a step reaches no more than it does from the pod.
func checkNetworkMode(n node) {
	const shared = "all steps and services share the pod's network"
	switch mode := n.Text(); mode {
	case "", "bridge", "default":
	case "host":
		n.Errorf("%s, so one step cannot have the host's; remove the key, and reach services on localhost and other machines by their names", shared)
	case "none":
		n.Errorf("%s, so one step cannot be cut off from it; remove the key, and ask the runner's operator for a NetworkPolicy if the build must stay offline", shared)
	default:
		n.Errorf("%s, and a node has no Docker network %s; remove the key, and make what the step needs there a service of the pipeline", shared, yamldoc.Quote(mode))
	}
}

// checkNames covers the names that the step resolves, and its own. Windows cannot mount a single file, such as its hosts.
func (d dialect) checkNames(s *Step, step node) {
	// A name with spaces is not meant as a host name.
	isHost := s.Detach && !strings.Contains(s.Name, " ")
	if isHost && (d.windows || !FitsHostsFile(s.Name)) {
		noteHostName(step, s.Name)
	}
	if !d.windows {
		return
	}
	for key, forPod := range map[string]string{"dns": "dns_config", "dns_search": "dns_config", "extra_hosts": "host_aliases"} {
		if step.Get(key).Len() > 0 {
			step.Get(key).Errorf("on Windows, one step cannot resolve names otherwise than its pod; write the pipeline's %s instead", forPod)
		}
	}
}
