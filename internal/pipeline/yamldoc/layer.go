package yamldoc

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// Layering has the exceptions to merging by key.
type Layering struct {
	// Spelling gives one text for the paths that mean the same.
	Spelling func(path string) string
	// Replaces is true of a mapping that takes nothing from the base's.
	Replaces func(Entry) bool
}

// Over returns the node laid over one of another document. Mappings merge key by
// key, null removes a key and any mapping that this empties, a key with nothing
// after it changes nothing, and any other value replaces the base's.
//
// The result is for reading values. Its lines mean nothing, so find faults in each layer alone.
func (n Node) Over(base Node, rules Layering) Node {
	n, _ = n.Reporting()
	if base.IsMapping() {
		base, _ = base.Reporting()
	}
	n.value, _ = n.layered(base, rules)
	n.earlier = nil
	return n
}

func (n Node) layered(base Node, rules Layering) (value *yaml.Node, removed bool) {
	if !n.IsMapping() {
		return n.value, n.Clears()
	}
	var entries []Entry
	if base.IsMapping() {
		entries = base.Combined()
	}
	for _, e := range n.Combined() {
		if e.IsNull() && !e.Clears() {
			continue
		}
		var under Node
		path := rules.Spelling(e.path)
		entries = slices.DeleteFunc(entries, func(old Entry) bool {
			same := old.Key == e.Key || old.path != e.path && rules.Spelling(old.path) == path
			if same && !rules.Replaces(e) {
				under = old.Node
			}
			return same
		})
		if merged, gone := e.layered(under, rules); gone {
			removed = true
		} else {
			e.value, e.earlier = merged, nil
			entries = append(entries, e)
		}
	}
	return mappingOf(entries), removed && len(entries) == 0
}

// Clears reports whether the node is written as null or ~. A key with nothing after
// it is null too, but is more often what is left when its lines are commented out.
func (n Node) Clears() bool { return n.value != nil && n.IsNull() && n.value.Value != "" }

// Without returns a mapping less one of its keys.
func (n Node) Without(key string) Node {
	n, _ = n.Reporting()
	n.value, n.earlier = mappingOf(slices.DeleteFunc(n.Combined(), func(e Entry) bool { return e.Key == key })), nil
	return n
}

func mappingOf(entries []Entry) *yaml.Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range entries {
		for _, earlier := range e.earlier {
			mapping.Content = append(mapping.Content, e.key, earlier)
		}
		mapping.Content = append(mapping.Content, e.key, e.value)
	}
	return mapping
}
