package sizing

import "slices"

const none = -1

// network finds a minimum cut by Dinic's algorithm.
type network struct {
	// edges come in pairs: edge e^1 runs against edge e.
	edges []edge
	// first is the head of each node's list of edges.
	first []int
	// level is each node's distance from the source over edges with room.
	level []int
}

type edge struct {
	to, next int
	room     int64
}

func newNetwork(nodes, edges int) *network {
	return &network{edges: make([]edge, 0, 2*edges), first: slices.Repeat([]int{none}, nodes)}
}

func (n *network) connect(from, to int, room int64) {
	n.edges = append(n.edges, edge{to, n.first[from], room}, edge{from, n.first[to], 0})
	n.first[from], n.first[to] = len(n.edges)-2, len(n.edges)-1
}

// saturate sends all that can flow. Afterwards reached tells the cut's sides apart.
func (n *network) saturate(source, sink int) {
	for n.measure(source, sink); n.reached(sink); n.measure(source, sink) {
		n.push(source, sink, unbounded, slices.Clone(n.first))
	}
}

func (n *network) reached(node int) bool { return n.level[node] != none }

// measure sets the levels. It stops at the sink, as no shortest path goes further.
func (n *network) measure(source, sink int) {
	n.level = slices.Repeat([]int{none}, len(n.first))
	n.level[source] = 0
	queue := append(make([]int, 0, len(n.first)), source)
	for ; len(queue) > 0 && !n.reached(sink); queue = queue[1:] {
		node := queue[0]
		for e := n.first[node]; e != none; e = n.edges[e].next {
			if to := n.edges[e].to; n.edges[e].room > 0 && !n.reached(to) {
				n.level[to] = n.level[node] + 1
				queue = append(queue, to)
			}
		}
	}
}

// push sends up to amount along shortest paths. untried remembers for each node
// the first edge that may still lead to the sink.
func (n *network) push(node, sink int, amount int64, untried []int) (sent int64) {
	if node == sink {
		return amount
	}
	for ; untried[node] != none; untried[node] = n.edges[untried[node]].next {
		e := &n.edges[untried[node]]
		if e.room == 0 || n.level[e.to] != n.level[node]+1 {
			continue
		}
		flow := n.push(e.to, sink, min(amount-sent, e.room), untried)
		e.room -= flow
		n.edges[untried[node]^1].room += flow
		sent += flow
		if sent == amount {
			break
		}
	}
	return sent
}
