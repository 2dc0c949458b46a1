package config

import (
	"fmt"
	"slices"
	"strings"
)

// Untrusted lists what the pipeline of an untrusted repository may name.
type Untrusted struct {
	ServiceAccounts List `envconfig:"DRONE_UNTRUSTED_SERVICE_ACCOUNTS"`
	// Nodes holds patterns of node names, and of key=value for labels and taints.
	// One that begins with "node_name:" or "tolerations:" is for that key alone.
	Nodes List `envconfig:"DRONE_UNTRUSTED_NODES"`
}

// nodeKeys are the keys of a pipeline that an entry of Nodes can be limited to.
var nodeKeys = []string{"node_name", "tolerations"}

// cutNodeEntry splits an entry of Nodes. The key is "" for one that is for all keys.
func cutNodeEntry(entry string) (key, pattern string) {
	if key, pattern, found := strings.Cut(entry, ":"); found {
		return key, pattern
	}
	return "", entry
}

// LimitsSelectors reports whether node_selector may have only what Nodes lists.
// Entries that are only for node_name or tolerations do not limit it.
func (u Untrusted) LimitsSelectors() bool {
	return slices.ContainsFunc(u.Nodes, func(entry string) bool { return !strings.Contains(entry, ":") })
}

// AllowsNode reports whether a pipeline's key may name a node, a label or a taint.
// It also returns the narrowest entry of Nodes that would allow it, for a message.
func (u Untrusted) AllowsNode(key, named string) (narrowest string, allowed bool) {
	var patterns List
	for _, entry := range u.Nodes {
		if only, pattern := cutNodeEntry(entry); only == "" || only == key {
			patterns = append(patterns, pattern)
		}
	}
	if slices.Contains(nodeKeys, key) {
		return key + ":" + named, patterns.Matches(named)
	}
	return named, patterns.Matches(named)
}

func (u Untrusted) checkNodeKeys() error {
	for _, entry := range u.Nodes {
		if key, _ := cutNodeEntry(entry); key != "" && !slices.Contains(nodeKeys, key) {
			return fmt.Errorf("DRONE_UNTRUSTED_NODES: %q matches nothing; write a label or a taint as key=value, and only node_name: or tolerations: before a pattern", entry)
		}
	}
	return nil
}
