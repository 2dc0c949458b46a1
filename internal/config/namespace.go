package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/validity"
)

// PerStage, as a namespace's name, asks for a fresh namespace for each stage.
const PerStage = validity.PerStage

func isNamespace(name string) bool {
	return name != "" && validity.Namespace(name) == nil
}

// Namespace says where pods go, and which repositories may choose otherwise.
type Namespace struct {
	Default string `envconfig:"DRONE_NAMESPACE_DEFAULT"`
	// State is where the runner keeps its own objects. Use StateNamespace.
	State string `envconfig:"DRONE_STATE_NAMESPACE"`
	// Rules includes the rules of RulesFile.
	Rules     Rules  `envconfig:"DRONE_NAMESPACE_RULES"`
	RulesFile string `envconfig:"DRONE_NAMESPACE_RULES_FILE"`
}

// Rules gives, for a namespace, the patterns of the repositories that may name it.
type Rules map[string][]string

// Decode reads namespace:pattern pairs. A namespace may come more than once.
func (r *Rules) Decode(text string) error {
	*r = Rules{}
	return eachPair(text, func(namespace, pattern string) {
		(*r)[namespace] = append((*r)[namespace], pattern)
	})
}

// readRules adds the file's rules for the namespaces that have none yet.
func (n *Namespace) readRules(text []byte) error {
	var file map[string]yaml.Node
	if err := yaml.Unmarshal(text, &file); err != nil {
		return fmt.Errorf("%w; write a list of repositories for each namespace, such as `staging: [octocat/*]`", err)
	}
	rules := Rules{}
	for namespace, node := range file {
		var patterns []string
		if node.Kind == yaml.ScalarNode && node.Tag != "!!null" {
			patterns = []string{node.Value}
		} else if node.Decode(&patterns) != nil {
			return fmt.Errorf("line %d: %s needs a list of repositories, such as [octocat/*]", node.Line, namespace)
		}
		rules[namespace] = patterns
	}
	maps.Copy(rules, n.Rules)
	n.Rules = rules
	return nil
}

// StateNamespace is where the stages' Leases are kept. It is empty if none is
// set and each stage has a namespace of its own.
func (c Config) StateNamespace() string {
	if name := cmp.Or(c.Namespace.State, c.Namespace.Default); name != PerStage {
		return name
	}
	return ""
}

// BuildNamespaces lists the namespaces in which build pods may be found. The
// single entry "" stands for all of them.
func (c Config) BuildNamespaces() []string {
	if slices.Contains(c.Prune.Namespaces, "*") || slices.Contains(c.namespaces(), PerStage) {
		return []string{""}
	}
	return c.NamedNamespaces()
}

// NamedNamespaces lists those of BuildNamespaces that the settings name one by one.
func (c Config) NamedNamespaces() []string {
	return slices.DeleteFunc(c.namespaces(), func(name string) bool { return name == PerStage || !isNamespace(name) })
}

func (c Config) namespaces() []string {
	names := slices.AppendSeq(append([]string{c.Namespace.Default}, c.Prune.Namespaces...), maps.Keys(c.Namespace.Rules))
	for _, p := range c.Policies {
		names = append(names, p.Metadata.Namespace)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
