// Package glob matches the patterns of Drone's conditions, in a time that grows
// with the length of the pattern times that of the name.
//
// Drone matches with doublestar 1.1, which backtracks, and so can take years
// over a short pattern. The results here are its results, oddities included:
// the server matches a trigger with it, and existing files rely on it.
package glob

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// positions says, for each place in a name and for its end, whether the part
// of the pattern that has been read can match all that comes before the place.
type positions []bool

func atStart(length int) positions {
	reached := make(positions, length+1)
	reached[0] = true
	return reached
}

// Match reports whether the pattern matches the whole name. The pattern is cut
// at its slashes first. An element ** stands for any number of the name's
// elements, but for at least one at the end. Any other element may have *, ?,
// [a-z], [^a-z], {one,two} and \ before a literal sign.
func Match(pattern, name string) bool {
	parts, elements := split(pattern, '/'), split(name, '/')
	end := len(elements)
	reached := atStart(end)
	for i, part := range parts {
		first := slices.Index(reached[:end], true)
		switch {
		case first < 0:
			return false
		case part == "**" && i == len(parts)-1:
			return true
		case part == "**":
			reached.spread()
		default:
			reached.step(func(at int) bool { return matchElement(part, []rune(elements[at])) })
		}
	}
	return reached[end]
}

// IsValid is false of a pattern with a bracket or brace that is not closed
// before the next slash, with nested braces, or with a malformed class.
func IsValid(pattern string) bool {
	return !slices.ContainsFunc(split(pattern, '/'), func(part string) bool { return !atStart(0).advance(part, nil) })
}

func matchElement(pattern string, name []rune) bool {
	reached := atStart(len(name))
	return reached.advance(pattern, name) && reached[len(name)]
}

// advance moves the positions past the pattern, and reports whether that is valid.
func (p positions) advance(pattern string, name []rune) (valid bool) {
	for valid = true; valid && pattern != ""; {
		var sign rune
		var inside string
		sign, pattern = cutRune(pattern)
		switch sign {
		case '*':
			p.spread()
		case '?':
			p.step(func(int) bool { return true })
		case '[':
			inside, pattern, valid = cut(pattern, ']')
			valid = valid && p.advanceClass(inside, name)
		case '{':
			inside, pattern, valid = cut(pattern, '}')
			valid = valid && p.advanceAny(split(inside, ','), name)
		case '\\':
			valid = pattern != ""
			sign, pattern = cutRune(pattern)
			fallthrough
		default:
			p.step(func(at int) bool { return name[at] == sign })
		}
	}
	return valid
}

func (p positions) advanceAny(options []string, name []rune) (valid bool) {
	// In Drone, braces never match at the name's end, not even with an empty option.
	p[len(name)] = false
	before, reached := slices.Clone(p), make(positions, len(p))
	clear(p)
	for _, option := range options {
		copy(reached, before)
		if !reached.advance(option, name) {
			return false
		}
		for at := range p {
			p[at] = p[at] || reached[at]
		}
	}
	return true
}

func (p positions) advanceClass(class string, name []rune) (valid bool) {
	rest, negated := strings.CutPrefix(class, "^")
	var ranges [][2]rune
	for rest != "" {
		var low, high rune
		low, rest, valid = cutMember(rest)
		high = low
		if valid && strings.HasPrefix(rest, "-") {
			high, rest, valid = cutMember(rest[1:])
		}
		if !valid {
			return false
		}
		ranges = append(ranges, [2]rune{low, high})
	}
	p.step(func(at int) bool {
		return negated != slices.ContainsFunc(ranges, func(r [2]rune) bool { return r[0] <= name[at] && name[at] <= r[1] })
	})
	return class != ""
}

// step moves each position on by one where accepts allows it, and drops the rest.
func (p positions) step(accepts func(at int) bool) {
	for at := len(p) - 2; at >= 0; at-- {
		p[at+1] = p[at] && accepts(at)
	}
	p[0] = false
}

// spread adds every position after the first that is reached.
func (p positions) spread() {
	for at := 1; at < len(p); at++ {
		p[at] = p[at] || p[at-1]
	}
}

func cutRune(text string) (first rune, rest string) {
	first, size := utf8.DecodeRuneInString(text)
	return first, text[size:]
}

func cutMember(class string) (member rune, rest string, valid bool) {
	text, escaped := strings.CutPrefix(class, `\`)
	member, rest = cutRune(text)
	return member, rest, text != "" && (escaped || member != '-')
}

// cut is strings.Cut at the first separator that has no backslash before it.
func cut(text string, separator byte) (before, after string, found bool) {
	for i := range len(text) {
		if text[i] == separator && (i == 0 || text[i-1] != '\\') {
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

// split drops an empty last piece, unless it is the only one.
func split(text string, separator byte) (pieces []string) {
	for len(pieces) == 0 || text != "" {
		var piece string
		piece, text, _ = cut(text, separator)
		pieces = append(pieces, piece)
	}
	return pieces
}
