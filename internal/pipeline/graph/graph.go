// Package graph answers questions about which steps wait for which.
package graph

import "slices"

// Graph lists, for each node, the nodes that it waits for directly.
type Graph [][]int

// Order lists the nodes so that each comes after all that it waits for. Where
// that cannot be, it gives the first cycle instead, with its first node again at the end.
func (g Graph) Order() (order, cycle []int) {
	var entered, left Set
	var trail []int
	var visit func(node int) bool
	visit = func(node int) (ordered bool) {
		if left.Has(node) {
			return true
		}
		trail = append(trail, node)
		if entered.Has(node) {
			return false
		}
		entered.Add(node)
		for _, before := range g[node] {
			if !visit(before) {
				return false
			}
		}
		left.Add(node)
		trail, order = trail[:len(trail)-1], append(order, node)
		return true
	}
	for node := range g {
		if !visit(node) {
			return nil, trail[slices.Index(trail, trail[len(trail)-1]):]
		}
	}
	return order, nil
}

// Ancestors returns, for each node, all that it waits for, directly or not. The graph must have no cycle.
func (g Graph) Ancestors() []Set {
	order, _ := g.Order()
	ancestors := make([]Set, len(g))
	for _, node := range order {
		for _, before := range g[node] {
			ancestors[node].Add(before)
			ancestors[node].AddAll(ancestors[before])
		}
	}
	return ancestors
}

// AncestorsOf returns all that one node waits for, directly or not.
func (g Graph) AncestorsOf(node int) (ancestors Set) {
	for todo := []int{node}; len(todo) > 0; todo = todo[1:] {
		for _, before := range g[todo[0]] {
			if !ancestors.Has(before) {
				ancestors.Add(before)
				todo = append(todo, before)
			}
		}
	}
	return ancestors
}

// Reduced returns the graph without the edges that others imply. It must have no cycle.
func (g Graph) Reduced() Graph {
	ancestors, reduced := g.Ancestors(), make(Graph, len(g))
	for node := range g {
		var implied Set
		for _, before := range g[node] {
			implied.AddAll(ancestors[before])
		}
		for _, before := range g[node] {
			if !implied.Has(before) {
				implied.Add(before)
				reduced[node] = append(reduced[node], before)
			}
		}
	}
	return reduced
}
