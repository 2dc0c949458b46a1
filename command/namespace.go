package command

import (
	"cmp"
	"os"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
)

type override = func(*config.Config) error

// loadAsKubectl is config.Load for a command that a person runs: where no variable and no flag names the default
// namespace, it is the one that kubectl would use. The daemon, and what stands in for it, keep config's default.
func loadAsKubectl(flags ...override) (*config.Config, error) {
	fromVariable := func(c *config.Config) error {
		c.Namespace.Default = os.Getenv("DRONE_NAMESPACE_DEFAULT")
		return nil
	}
	// This comes last, as a flag may name the kubeconfig.
	fromKubeconfig := func(c *config.Config) error {
		c.Namespace.Default = cmp.Or(c.Namespace.Default, kube.ContextNamespace(c.Kubernetes), config.Default().Namespace.Default)
		return nil
	}
	return config.Load(slices.Concat([]override{fromVariable}, flags, []override{fromKubeconfig})...)
}

func withKubeconfig(file string) override {
	return func(c *config.Config) error {
		c.Kubernetes.Config = cmp.Or(file, c.Kubernetes.Config)
		return nil
	}
}
