package yamldoc

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Entry is a key of a mapping with its value.
type Entry struct {
	Key string
	Node
	key *yaml.Node
}

// Fields maps each key that a mapping may have to its decoder.
type Fields map[string]func(Node)

// Keys lists the keys in alphabetical order.
func (f Fields) Keys() []string { return slices.Sorted(maps.Keys(f)) }

// Fields decodes a mapping whose keys are fixed, and notes the unknown ones.
//
// A key that comes twice, or both directly and through a merge, is treated as
// Drone treats it: the later value wins, but two mappings are combined. So a
// step's environment adds to the one that it merged in.
func (n Node) Fields(fields Fields) {
	for _, e := range n.Combined() {
		switch decode, known := fields[e.Key]; {
		case known:
			decode(e.Node)
		case n.doc.report.Notes.Full() || e.HoldsAnchors():
		case n.doc.report.Strict:
			e.Refuse(fields.Keys())
		default:
			e.Notef("unknown key, which is ignored; %s", Suggest(e.Key, fields.Keys()))
		}
	}
}

// Refuse reports the key as an error, since it is none of the known ones.
func (e Entry) Refuse(known []string) {
	if !e.doc.report.Errors.Full() {
		e.Errorf("unknown key; %s", Suggest(e.Key, known))
	}
}

// Combined lists a mapping's entries as Fields sees them.
func (n Node) Combined() []Entry { return n.entries(true) }

// Entries lists the entries of a mapping whose keys are free, such as an
// environment. Of two values for a key, the later one wins whole.
func (n Node) Entries() []Entry { return n.entries(false) }

// StringMap reads a mapping of text. It is nil for null, and empty for {}.
func (n Node) StringMap() map[string]string {
	if n.IsNull() {
		return nil
	}
	values := map[string]string{}
	for _, e := range n.Entries() {
		values[e.Key] = e.Text()
	}
	return values
}

// Get returns the value of a key, or a node that is null and good for nothing
// but further questions. It reports no fault.
func (n Node) Get(key string) Node {
	var found Node
	if n.IsMapping() {
		n.walk(func(k, v *yaml.Node, _ bool) {
			if k.Kind == yaml.ScalarNode && k.Value == key {
				found = n.child(k, v).over(found)
			}
		})
	}
	return found
}

// Peek returns the text of a key, or "" if it has none. It reports no fault.
func (n Node) Peek(key string) string {
	if child := n.Get(key); child.IsScalar() {
		return child.value.Value
	}
	return ""
}

// Alone returns a mapping without those that the same key was given before.
func (n Node) Alone() Node {
	n.earlier = nil
	return n
}

func (n Node) entries(combine bool) []Entry {
	if !n.IsMapping() {
		if !n.IsNull() {
			n.Errorf("must be a mapping, not %s; write lines of the form \"key: value\"", n.shape())
		}
		return nil
	}
	n.noteOverrides()
	entries := make([]Entry, 0, len(n.value.Content)/2)
	index := map[string]int{}
	n.walk(func(k, v *yaml.Node, _ bool) {
		e := Entry{Key: k.Value, Node: n.child(k, v), key: k}
		i, seen := index[e.Key]
		switch {
		case k.Kind != yaml.ScalarNode:
			e.Errorf("a key must be text; quote a value that starts with {")
		case isMerge(k):
			e.Errorf("only a mapping can be merged; give an alias of one, or a list of such aliases")
		case !seen:
			index[e.Key] = len(entries)
			entries = append(entries, e)
		case combine:
			entries[i].Node = e.over(entries[i].Node)
		default:
			entries[i] = e
		}
	})
	return entries
}

func (n Node) child(k, v *yaml.Node) Node {
	path := KeyLabel(k.Value)
	if n.path != "" {
		path = n.path + "." + path
	}
	return Node{doc: n.doc, value: resolve(v), line: n.doc.line(k), subject: n.subject, path: path}
}

func (n Node) over(previous Node) Node {
	if n.IsMapping() && previous.IsMapping() {
		n.earlier = previous.earlier
		n.earlier = append(n.earlier, previous.value)
	}
	return n
}

// A visitor is given each pair of a mapping, and told if a merge brought it.
type visitor func(key, value *yaml.Node, merged bool)

func (n Node) walk(visit visitor) {
	for _, mapping := range n.earlier {
		walkPairs(mapping, true, visit)
	}
	walkPairs(n.value, false, visit)
}

// walkPairs expands merges where they stand. One that cannot be expanded is
// visited as it is.
func walkPairs(mapping *yaml.Node, merged bool, visit visitor) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, sources := resolve(pair[0]), []*yaml.Node{pair[1]}
		if !isMerge(key) {
			visit(key, pair[1], merged)
			continue
		}
		if list := resolve(pair[1]); list.Kind == yaml.SequenceNode {
			sources = list.Content
		}
		// In a list of merges the first wins, so it comes last.
		for _, source := range slices.Backward(sources) {
			if resolve(source).Kind == yaml.MappingNode {
				walkPairs(resolve(source), true, visit)
			} else {
				visit(key, source, merged)
			}
		}
	}
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

func (n Node) noteOverrides() {
	written := map[string]*yaml.Node{}
	walkPairs(n.value, false, func(k, v *yaml.Node, merged bool) {
		first, seen := written[k.Value]
		switch {
		case seen && merged:
			n.child(first, v).Notef("the merge (<<) below overrides this key; put the merge first")
		case seen:
			n.child(k, v).Notef("the key is also on line %d, and the later one overrides it; keep one", n.doc.line(first))
		case !merged:
			written[k.Value] = k
		}
	})
}

// HoldsAnchors reports whether an unknown key is there to define anchors.
func (e Entry) HoldsAnchors() bool { return strings.HasPrefix(e.Key, "x-") || hasAnchor(e.value) }

func hasAnchor(n *yaml.Node) bool { return n.Anchor != "" || slices.ContainsFunc(n.Content, hasAnchor) }
