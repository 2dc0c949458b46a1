package graph

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestOrderGivesTheCycleAloneAndNotTheWayToIt(t *testing.T) {
	order, cycle := Graph{{1}, {4, 2}, {3}, {1}, nil}.Order()
	if order != nil || !slices.Equal(cycle, []int{1, 2, 3, 1}) {
		t.Errorf("got the order %v and the cycle %v", order, cycle)
	}
	if _, cycle := (Graph{{0}}).Order(); !slices.Equal(cycle, []int{0, 0}) {
		t.Errorf("a node that waits for itself gives the cycle %v", cycle)
	}
}

// randomGraph has no cycle, more nodes than a Set's word has bits, and edges that come twice.
func randomGraph(seed uint64) Graph {
	random := rand.New(rand.NewPCG(seed, 0))
	nodes := random.Perm(1 + random.IntN(140))
	g := make(Graph, len(nodes))
	for place, node := range nodes[1:] {
		for range random.IntN(4) {
			g[node] = append(g[node], nodes[random.IntN(place+1)])
		}
	}
	return g
}

func TestOrderAncestorsAndReductionAgree(t *testing.T) {
	for seed := range uint64(50) {
		g := randomGraph(seed)
		order, _ := g.Order()
		ancestors, reduced := g.Ancestors(), g.Reduced()
		if len(order) != len(g) {
			t.Fatalf("seed %d: %d of %d nodes are in order", seed, len(order), len(g))
		}
		for place, node := range order {
			want := slices.Collect(g.AncestorsOf(node).All())
			if !slices.Equal(slices.Collect(ancestors[node].All()), want) || !slices.Equal(slices.Collect(reduced.AncestorsOf(node).All()), want) {
				t.Fatalf("seed %d: the ancestors of %d differ from %v", seed, node, want)
			}
			if slices.ContainsFunc(order[place:], ancestors[node].Has) {
				t.Fatalf("seed %d: %d comes before one of its ancestors", seed, node)
			}
			for i, before := range reduced[node] {
				if slices.Index(reduced[node], before) != i || slices.ContainsFunc(reduced[node], ancestors[before].Has) {
					t.Fatalf("seed %d: %d keeps an implied edge in %v", seed, node, reduced[node])
				}
			}
		}
	}
}
