package script

import (
	"fmt"
	"strings"
)

// CacheDir is where the launcher finds the cache's filesystem, to see how full it is.
const CacheDir = "/run/drone-scripts/cache"

// Filesystem is the room in a cache at a step's end. It is zero if that is not known.
type Filesystem struct{ Bytes, FreeBytes, Files, FreeFiles float64 }

// cutFilesystem takes the last of a closing line's notes off it, if that is of the cache.
func cutFilesystem(line string) (rest string, fs Filesystem) {
	rest, figures, _ := strings.Cut(line, " cache_fs=")
	var block, blocks, free, files, freeFiles uint64
	if _, err := fmt.Sscanf(figures, "%d,%d,%d,%d,%d", &block, &blocks, &free, &files, &freeFiles); err != nil {
		return rest, Filesystem{}
	}
	return rest, Filesystem{float64(block) * float64(blocks), float64(block) * float64(free), float64(files), float64(freeFiles)}
}
