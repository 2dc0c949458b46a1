package script

import "math"

// CacheDir is where the launcher finds the cache's filesystem, to see how full it is.
const CacheDir = "/run/drone-scripts/cache"

// Filesystem is the room in a cache at a step's end. It is zero if that is not known.
type Filesystem struct{ Bytes, FreeBytes, Files, FreeFiles float64 }

// filesystem reads the fields of a closing line that tell of the cache.
func (f fields) filesystem() Filesystem {
	known := true
	read := func(name string) float64 {
		number, ok := f.number(name, math.MaxUint64)
		known = known && ok
		return number
	}
	block := read("fs_block_size")
	fs := Filesystem{Bytes: block * read("fs_blocks"), FreeBytes: block * read("fs_free_blocks"), Files: read("fs_files"), FreeFiles: read("fs_free_files")}
	if !known {
		return Filesystem{}
	}
	return fs
}
