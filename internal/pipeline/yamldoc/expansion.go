package yamldoc

import "go.yaml.in/yaml/v3"

// The limits on a file once its aliases are expanded.
const (
	maxValues = 1_000_000
	maxBytes  = 16 << 20
	maxDepth  = 100
)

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
		if size, known = m.anchors[n.Alias]; !known {
			m.fail(n, "this alias stands inside its own anchor; move it out")
		}
	}
	for _, child := range n.Content {
		inner := m.measure(child, depth+1)
		inner.depth++
		if size = size.plus(inner); !m.fits(child, size, depth) {
			return size
		}
	}
	if n.Anchor != "" {
		m.anchors[n] = size
	}
	return size
}

func (m *measurer) fits(n *yaml.Node, size extent, depth int) bool {
	total := m.used.plus(size)
	if total.values > maxValues || total.bytes > maxBytes {
		m.fail(n, "with its aliases expanded the file passes the limit of 1,000,000 values or 16 MiB; repeat less")
	}
	if depth+size.depth > maxDepth {
		m.fail(n, "values are nested more than 100 deep, which is the limit; flatten them")
	}
	return m.culprit == nil
}

func (m *measurer) fail(n *yaml.Node, fault string) {
	if m.culprit == nil {
		m.culprit, m.fault = n, fault
	}
}
