package compiler

import (
	"path"
	"regexp"
	"strings"
)

var driveLetter = regexp.MustCompile(`^[A-Za-z]:`)

func windowsPath(dir string) string {
	dir = strings.ReplaceAll(dir, "/", `\`)
	if driveLetter.MatchString(dir) {
		return dir
	}
	return `c:\` + strings.TrimPrefix(dir, `\`)
}

// isBelow reports whether a path is inside dir, and is not dir itself.
func isBelow(file, dir string) bool {
	rest, found := strings.CutPrefix(absolute(file), absolute(dir))
	return found && strings.HasPrefix(rest, "/")
}

// absolute is path.Join("/", name), with no allocation for a name that is absolute and clean already.
func absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Clean("/" + name)
}
