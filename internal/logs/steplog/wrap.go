package steplog

import "slices"

// unwrapper finds the line ends at which base64 has been wrapped, so that a
// secret is found across them. Other line ends are never skipped, since a line
// that may end in the start of a secret is held back.
type unwrapper struct {
	// run counts the characters of base64 that the text so far ends with.
	run int
	// fed counts the bytes that were not skipped, and skips has the value of fed at each skipped one.
	fed   int64
	skips []int64
}

// feed takes the next byte, and tells whether to skip it, as it ends a line of wrapped base64.
func (u *unwrapper) feed(c byte) (isWrap bool) {
	// These are the widths of Ruby, PEM and MIME.
	wraps := (c == '\n' || c == '\r') && (u.run == 60 || u.run == 64 || u.run == 76)
	switch {
	case c == '\r':
	case c != '\n' && (inBase64(c) || c == '-' || c == '_'):
		u.run++
	default:
		u.run = 0
	}
	if wraps {
		u.skips = append(u.skips, u.fed)
	} else {
		u.fed++
	}
	return wraps
}

// width is the length in the text of the last n bytes that were not skipped.
func (u *unwrapper) width(n int) int { return n + len(u.skips) - u.before(n) }

// keep forgets all but the last n bytes that were not skipped.
func (u *unwrapper) keep(n int) { u.skips = slices.Delete(u.skips, 0, u.before(n)) }

// before counts the skips that came before the last n bytes.
func (u *unwrapper) before(n int) int {
	count, _ := slices.BinarySearch(u.skips, u.fed-int64(n)+1)
	return count
}
