package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/validity"
)

// validate reports every setting that would otherwise fail each build.
func (c *Config) validate() error {
	return errors.Join(
		oneOf("DRONE_LOG_FORMAT", c.LogFormat, "text", "json"),
		oneOf("DRONE_RPC_PROTO", c.RPC.Proto, "http", "https"),
		oneOf("DRONE_ENGINE_START", c.Engine.Start, StartAuto, StartLate),
		c.Pod.validate(),
		c.Cache.validate(),
		atLeast("DRONE_METRICS_OWNERS", c.Metrics.Owners, 0),
		price("DRONE_REPORT_PRICE_CPU", c.Report.CPUPrice),
		price("DRONE_REPORT_PRICE_MEMORY", c.Report.MemoryPrice),
		atLeast("DRONE_RUNNER_CAPACITY", c.Runner.Capacity, 1),
		atLeast("DRONE_RUNNER_MAX_WAITING", c.Runner.MaxWaiting, 0),
		atLeast("DRONE_RUNNER_MAX_PROCS", c.Runner.MaxProcs, 0),
		atLeast("DRONE_ENGINE_POD_RETRIES", c.Engine.PodRetries, 0),
		atLeast("DRONE_ENGINE_MAX_RERUNS", c.Engine.MaxReruns, 0),
		atLeast("DRONE_KUBE_CLIENT_BURST", c.Kubernetes.Burst, 0),
		atLeast("DRONE_ENGINE_MAX_RETRIES", c.Engine.MaxRetries, 0),
		atLeast("DRONE_ENGINE_CONTAINER_START_TIMEOUT", c.Engine.StartTimeout.Value(), time.Second),
		atLeast("DRONE_ENGINE_LEASE", c.Engine.Lease.Value(), 3*time.Second),
		atLeast("DRONE_PRUNE_INTERVAL", c.Prune.Interval.Value(), time.Second),
		address("DRONE_SERVER_PORT", c.Server.Port),
		endpoint("DRONE_SECRET_PLUGIN_ENDPOINT", c.Extensions.SecretEndpoint),
		endpoint("DRONE_REGISTRY_PLUGIN_ENDPOINT", c.Extensions.RegistryEndpoint),
		endpoint("DRONE_ENV_PLUGIN_ENDPOINT", c.Extensions.EnvEndpoint),
		patterns("DRONE_LIMIT_REPOS", c.Limit.Repos),
		patterns("DRONE_LIMIT_EVENTS", c.Limit.Events),
		patterns("DRONE_RESOURCE_EXTENDED", c.Resources.Extended),
		patterns("DRONE_UNTRUSTED_SERVICE_ACCOUNTS", c.Untrusted.ServiceAccounts),
		patterns("DRONE_UNTRUSTED_NODES", c.Untrusted.Nodes),
		c.Untrusted.checkNodeKeys(),
		namespace("DRONE_NAMESPACE_DEFAULT", c.Namespace.Default),
		stateNamespace("DRONE_STATE_NAMESPACE", c.Namespace.State),
		namespaces("DRONE_PRUNE_NAMESPACES", c.Prune.Namespaces),
		volumes("DRONE_RUNNER_VOLUMES", c.Runner.HostMounts()),
	)
}

func (p *Pod) validate() error {
	var errs []error
	if p.Security != "" && p.Security != Restricted {
		errs = append(errs, fmt.Errorf("DRONE_POD_SECURITY: %q is not known; write %s, or leave it unset", p.Security, Restricted))
	}
	for _, key := range p.AllowedControls {
		errs = append(errs, oneOf("DRONE_POD_ALLOWED_CONTROLS", key, append(pipeline.ControlKeys(), "*")...))
	}
	if p.ServiceAccount != "" && len(validation.IsDNS1123Subdomain(p.ServiceAccount)) > 0 {
		errs = append(errs, fmt.Errorf("DRONE_SERVICE_ACCOUNT_DEFAULT: %q is not a service account's name; use lower-case letters, digits and '-'", p.ServiceAccount))
	}
	return errors.Join(append(errs,
		inVariable("DRONE_LABELS_DEFAULT", validity.Labels(p.Labels)),
		inVariable("DRONE_NODE_SELECTOR_DEFAULT", validity.Labels(p.NodeSelector)),
		inVariable("DRONE_ANNOTATIONS_DEFAULT", validity.Annotations(p.Annotations)),
	)...)
}

func price(name string, value float64) error {
	if value >= 0 && value <= 1e9 {
		return nil
	}
	return fmt.Errorf("%s: %v is not a price; write a number such as 0.04", name, value)
}

// inVariable names the variable that has a fault, if there is one.
func inVariable(name string, fault error) error {
	if fault == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, fault)
}

func oneOf(name, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%s: %q is not one of %s", name, value, strings.Join(choices, ", "))
}

func atLeast[T int | time.Duration](name string, value, minimum T) error {
	if value >= minimum {
		return nil
	}
	return fmt.Errorf("%s: %v is too low; the least is %v", name, value, minimum)
}

func address(name, value string) error {
	if _, _, err := net.SplitHostPort(value); err != nil {
		return fmt.Errorf("%s: %q is not an address to listen on, such as :3000", name, value)
	}
	return nil
}

// endpoint does not quote the URL, which may hold a password.
func endpoint(name, value string) error {
	if value == "" {
		return nil
	}
	if u, err := url.Parse(value); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("%s is not a URL such as http://extension.drone:3000", name)
	}
	return nil
}

func patterns(name string, list List) error {
	for _, pattern := range list {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%s: %q is not a pattern, such as octocat/*", name, pattern)
		}
	}
	return nil
}

func namespace(name, value string) error {
	if !isNamespace(value) {
		return fmt.Errorf("%s: %q is not a namespace's name; use lower-case letters, digits and '-'", name, value)
	}
	return nil
}

func stateNamespace(name, value string) error {
	switch value {
	case "":
		return nil
	case PerStage:
		return fmt.Errorf("%s: %q stands for a new namespace for each stage; name one that lasts", name, value)
	}
	return namespace(name, value)
}

func namespaces(name string, list List) error {
	for _, value := range list {
		if err := namespace(name, value); err != nil && value != "*" {
			return err
		}
	}
	return nil
}

func volumes(name string, mounts []HostMount) error {
	for _, m := range mounts {
		if m.MountPath == "" {
			return fmt.Errorf("%s: %q has no path in the container; write /host/path:/container/path", name, m.HostPath)
		}
	}
	return nil
}
