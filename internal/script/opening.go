package script

import "bytes"

// MayOpen reports whether a step's output can begin with these bytes: the echo
// of its first command, or a complaint of the launcher or its shell.
func MayOpen(output []byte) bool {
	for _, opening := range []string{"+ ", "[runner] ", Dir, "/bin/sh", "sh: "} {
		if n := min(len(output), len(opening)); bytes.Equal(output[:n], []byte(opening[:n])) {
			return true
		}
	}
	return false
}
