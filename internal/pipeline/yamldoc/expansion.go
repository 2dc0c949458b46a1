package yamldoc

import "go.yaml.in/yaml/v3"

// The limits on a file once its aliases are expanded.
const (
	maxValues = 1_000_000
	maxBytes  = 16 << 20
	maxDepth  = 100
	// One document's limits are more than its pod and that pod's Secrets can hold.
	maxDocumentValues = 250_000
	maxDocumentBytes  = 5 << 20
)

// Entries returns an upper bound on the entries of the document's lists and mappings,
// without parsing it. The parser takes some 200 bytes for each key and each value.
func (t Text) Entries() (entries int) {
	for i := range len(t.Body) {
		switch t.Body[i] {
		case ',', '[', '{':
			entries++
		case '-', ':', '?':
			// Outside brackets and braces these begin an entry only before a blank. YAML has line breaks beyond ASCII.
			if i+1 == len(t.Body) || t.Body[i+1] <= ' ' || t.Body[i+1] >= 0x80 {
				entries++
			}
		}
	}
	return entries
}

// extent is the size of a node with its aliases expanded.
type extent struct{ values, bytes, depth int }

func (e extent) plus(o extent) extent {
	return extent{e.values + o.values, e.bytes + o.bytes, max(e.depth, o.depth)}
}

// measurer finds a document's extent without expanding it: each anchor is
// measured once.
type measurer struct {
	used    extent
	anchors map[*yaml.Node]extent
	culprit *yaml.Node
	fault   string
}

func (m *measurer) measure(n *yaml.Node, depth int) extent {
	size := extent{values: 1, bytes: len(n.Value)}
	if n.Kind == yaml.AliasNode {
		var known bool
		size, known = m.anchors[n.Alias]
		if !known {
			m.fail(n, "this alias stands inside its own anchor; move it out")
		}
	}
	for _, child := range n.Content {
		inner := m.measure(child, depth+1)
		inner.depth++
		size = size.plus(inner)
		m.checkLimits(child, size, depth)
		if m.culprit != nil {
			return size
		}
	}
	if n.Anchor != "" {
		m.anchors[n] = size
	}
	return size
}

func (m *measurer) checkLimits(n *yaml.Node, size extent, depth int) {
	total := m.used.plus(size)
	if size.values > maxDocumentValues || size.bytes > maxDocumentBytes {
		m.fail(n, "with its aliases expanded the document passes the limit of 250,000 values or 5 MiB; repeat less")
	}
	if total.values > maxValues || total.bytes > maxBytes {
		m.fail(n, "with its aliases expanded the file passes the limit of 1,000,000 values or 16 MiB; repeat less")
	}
	if depth+size.depth > maxDepth {
		m.fail(n, "values are nested more than 100 deep, which is the limit; flatten them")
	}
}

func (m *measurer) fail(n *yaml.Node, fault string) {
	if m.culprit == nil {
		m.culprit, m.fault = n, fault
	}
}
