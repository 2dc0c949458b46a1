package steplog

import "slices"

// automaton finds all patterns in one pass over a text (Aho-Corasick). It is
// written out here since masking a stream needs what libraries do not tell:
// how many of the last bytes may be the start of a pattern.
type automaton struct {
	nodes []node
	// first is the start's children, as a table: most bytes of a log go no further.
	first [256]state
}

// state stands for the longest end of the text so far that begins a pattern.
type state int32

const start state = 0

type node struct {
	child, sibling state
	// fallback is the state of the next shorter end that begins a pattern.
	fallback       state
	depth, matched int32
	label          byte
}

func newAutomaton(patterns []string) *automaton {
	patterns = slices.Sorted(slices.Values(patterns))
	a := &automaton{nodes: make([]node, 1, 1+prefixes(patterns))}
	for _, pattern := range patterns {
		a.insert(pattern)
	}
	a.link()
	return a
}

// prefixes counts the distinct prefixes of sorted patterns, each of which gets a node.
func prefixes(patterns []string) (count int) {
	previous := ""
	for _, pattern := range patterns {
		shared := 0
		for shared < min(len(previous), len(pattern)) && previous[shared] == pattern[shared] {
			shared++
		}
		count, previous = count+len(pattern)-shared, pattern
	}
	return count
}

func (a *automaton) insert(pattern string) {
	at := start
	for i, c := range []byte(pattern) {
		next := a.child(at, c)
		if next == start {
			next = state(len(a.nodes))
			a.nodes = append(a.nodes, node{sibling: a.nodes[at].child, depth: int32(i + 1), label: c})
			a.nodes[at].child = next
		}
		at = next
	}
	a.nodes[at].matched = a.nodes[at].depth
}

// link sets the fallbacks, shallow nodes first.
func (a *automaton) link() {
	for queue := []state{start}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for at := a.nodes[parent].child; at != start; at = a.nodes[at].sibling {
			n := &a.nodes[at]
			if parent == start {
				a.first[n.label] = at
			} else {
				n.fallback = a.next(a.nodes[parent].fallback, n.label)
				n.matched = max(n.matched, a.nodes[n.fallback].matched)
			}
			queue = append(queue, at)
		}
	}
}

func (a *automaton) child(parent state, c byte) state {
	at := a.nodes[parent].child
	for at != start && a.nodes[at].label != c {
		at = a.nodes[at].sibling
	}
	return at
}

func (a *automaton) next(at state, c byte) state {
	for ; at != start; at = a.nodes[at].fallback {
		if next := a.child(at, c); next != start {
			return next
		}
	}
	return a.first[c]
}

// matched gives the length of the longest pattern that ends here, or 0.
func (a *automaton) matched(at state) int { return int(a.nodes[at].matched) }

// depth gives the number of bytes that may be the start of a pattern.
func (a *automaton) depth(at state) int { return int(a.nodes[at].depth) }
