package script

import (
	"math"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// CacheDir is where the launcher finds the cache's filesystem, to see how full it is. Its links lead there.
const CacheDir = "/run/drone-scripts/cache"

// Caches is what the launcher needs to know of a step's caches.
type Caches struct {
	Links []Link
	// Mounts are the paths at which the step mounts a cache, and Volumes those in which no link may be made.
	Mounts, Volumes []string
}

// Link is a directory that the launcher links to the cache, if that hides nothing.
type Link struct {
	// Path is absolute, or begins with "~/" or "$GOPATH/". It has no colon.
	Path string
	// Name is that of its directory in the cache. It has no space.
	Name string
	// Tool is the program that the image must have, or AnyTool.
	Tool string
}

// AnyTool has a link made in every image.
const AnyTool = "any"

// Variables gives the lists to launcher/cache.sh, which keeps them from the step.
func (c Caches) Variables() (variables []corev1.EnvVar) {
	add := func(name string, entries []string) {
		if len(entries) > 0 {
			variables = append(variables, corev1.EnvVar{Name: name, Value: strings.Join(entries, ":") + ":"})
		}
	}
	var links []string
	for _, link := range c.Links {
		links = append(links, link.Tool+" "+link.Name+" "+link.Path)
	}
	add("__cache_links", links)
	add("__cache_mounts", c.Mounts)
	if len(links) > 0 {
		add("__cache_volumes", c.Volumes)
	}
	return variables
}

// Where CopyCache finds a claim, and the empty volume that it fills.
const CopyFrom, CopyTo = "/run/drone-scripts/from", CacheDir

// CopyLimit is the variable with the KiB of disk to which CopyCache's container is limited, or 0.
const CopyLimit = "DISK_LIMIT_KIB"

// A copy delays the first step, and takes disk that the pod has not reserved, so it is bounded.
// It also takes at most a fifth of the node's free disk and of CopyLimit, so as not to have the pod evicted.
const maxCopy, maxCopyTime = 2 * quantity.GiB, time.Minute

// copyDirs takes the KiB that it may copy, and then patterns of directories. Each arrives whole or not at all.
// Only root can keep another user's files theirs, and that user could not write to a copy that is not.
const copyDirs = `cd ` + CopyFrom + ` || exit
left=$1 me=$(id -u) part=` + CopyTo + `/.part
shift
free=$(($(stat -f -c '%a * %S / 1024' ` + CopyTo + `)))
for room in "$free" "$` + CopyLimit + `"; do
	[ "${room:-0}" = 0 ] || [ $((room / 5)) -ge "$left" ] || left=$((room / 5))
done
for dir in $*; do
	[ -d "$dir" ] && [ ! -L "$dir" ] && size=$(du -sk "$dir") || continue
	size=${size%%[!0-9]*}
	[ "$size" -le "$left" ] || continue
	[ "$me" = 0 ] || [ -z "$(find "$dir" -type f ! -user "$me" | head -n 1)" ] || continue
	to=` + CopyTo + `/$dir
	if (umask 0 && mkdir -p "${to%/*}") && cp -a "$dir" "$part" && mv "$part" "$to"; then
		left=$((left - size))
	else
		chmod -R u+w "$part"
		rm -rf "$part"
		[ ! -e "$part" ] || exit
	fi
done`

// CopyCache gives a command that copies the directories that match the patterns. It never fails, as a build can do without them.
func CopyCache(patterns []string) []string {
	within := "timeout " + strconv.Itoa(int(maxCopyTime.Seconds())) + ` /bin/sh -c "$0" copy "$@" || true`
	return append([]string{"/bin/sh", "-c", within, copyDirs, strconv.FormatInt(maxCopy/quantity.KiB, 10)}, patterns...)
}

// Filesystem is the room in a cache at a step's end. It is zero if that is not known.
type Filesystem struct {
	Bytes, FreeBytes, Files, FreeFiles float64
	// Written is what the step has written to any disk, also to files that it has removed since. It is 0 if that is not known.
	Written float64
}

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
	for _, name := range []string{"written", "fs_written"} {
		if written, ok := f.number(name, math.MaxUint64); ok {
			fs.Written = written
		}
	}
	return fs
}
