package graph

import (
	"iter"
	"math/bits"
)

// Set is a set of nodes, one bit each, which keeps the questions about a long
// pipeline's ancestors cheap. Its zero value is empty.
type Set []uint64

// Add puts a node into the set.
func (s *Set) Add(node int) {
	s.grow(node/64 + 1)
	(*s)[node/64] |= 1 << (node % 64)
}

// AddAll puts the nodes of another set into this one.
func (s *Set) AddAll(other Set) {
	s.grow(len(other))
	for i, word := range other {
		(*s)[i] |= word
	}
}

func (s *Set) grow(words int) {
	if missing := words - len(*s); missing > 0 {
		*s = append(*s, make(Set, missing)...)
	}
}

// Has reports whether the node is in the set.
func (s Set) Has(node int) bool { return node/64 < len(s) && s[node/64]&(1<<(node%64)) != 0 }

// Intersects reports whether any node is in both sets.
func (s Set) Intersects(other Set) bool {
	for i := range min(len(s), len(other)) {
		if s[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

// All yields the nodes in rising order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
