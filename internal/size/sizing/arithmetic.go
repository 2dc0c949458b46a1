package sizing

import (
	"math"
	"math/bits"
)

const unbounded int64 = math.MaxInt64

// lower returns the lower of two bounds, of those that are set.
func lower(a, b int64) int64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func roundDown(n, unit int64) int64 { return n / unit * unit }

func roundUp(n, unit int64) int64 { return roundDown(n+unit-1, unit) }

// mulDiv returns a × b ÷ c for figures that are not negative, rounded down, or
// unbounded if that overflows.
func mulDiv(a, b, c int64) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high >= uint64(c) {
		return unbounded
	}
	quotient, _ := bits.Div64(high, low, uint64(c))
	return int64(min(quotient, math.MaxInt64))
}

// spread shares an amount equally, in whole units, among takers that each have
// only so much room. Earlier takers get the odd units.
func spread(amount int64, rooms []int64, unit int64) []int64 {
	shares := make([]int64, len(rooms))
	for amount > 0 {
		var takers int64
		for i, room := range rooms {
			if shares[i] < room {
				takers++
			}
		}
		if takers == 0 {
			break
		}
		each := max(roundDown(amount/takers, unit), unit)
		for i, room := range rooms {
			share := max(min(each, room-shares[i], amount), 0)
			shares[i] += share
			amount -= share
		}
	}
	return shares
}
