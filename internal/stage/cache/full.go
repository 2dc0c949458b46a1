package cache

import (
	"bytes"
	"sync/atomic"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

const (
	// fullAt leaves the next build a fifth of the claim to write in.
	fullAt = 0.8
	// worthEmptying is how much a claim must have grown since its first build before a fresh start gains room.
	worthEmptying = 1.25
)

// IsFull reports whether a claim should start afresh. It takes the part that is in use, and the part that
// the claim's first build filled, or 0. A build with a new compiler or new dependencies writes that much again.
func IsFull(part, first float64) bool {
	return part >= fullAt || part > max(1-first, first*worthEmptying)
}

// A volume's own filesystem is a little smaller than the volume, by what it needs for itself.
const minOwnShare, maxOwnShare = 0.7, 1.05

// isOwn is false of a filesystem of another size than the claim's capacity. That is
// shared with others, as a directory on the node's disk is, and says nothing of this claim.
func isOwn(fs script.Filesystem, capacity int64) bool {
	return fs.Bytes > minOwnShare*float64(capacity) && fs.Bytes <= maxOwnShare*float64(capacity)
}

// Fullness gives the part of a claim that is in use, by bytes or by files, or 0 if that is not known.
func Fullness(fs script.Filesystem, capacity int64) (part float64) {
	if !isOwn(fs, capacity) {
		return 0
	}
	part = 1 - fs.FreeBytes/fs.Bytes
	if fs.Files > 0 {
		part = max(part, 1-fs.FreeFiles/fs.Files)
	}
	return part
}

// A filesystem refuses writes a little before all of it is in use.
const noRoomAt, nearly = 0.98, 0.9

// HasOverflowed reports whether a step that has failed found no room in its claim. A tool may remove what it has half
// written. Its words of a full disk count then, but only if it has written as much as the claim has room for.
func HasOverflowed(fs script.Filesystem, capacity int64, complained bool) bool {
	return Fullness(fs, capacity) >= noRoomAt || complained && isOwn(fs, capacity) && fs.Written >= nearly*fs.FreeBytes
}

// HasDaemonOverflowed reports whether a step that has failed found no room in the Docker daemon that works for it. It takes the room
// at which the daemon's shim gave the alarm. A build can pass with little room, so the step must also have spoken of a full disk.
func HasDaemonOverflowed(low script.Filesystem, capacity int64, complained bool) bool {
	return complained && Fullness(low, capacity) >= fullAt
}

// Complaints looks in a step's output for the words of a full disk. Any test may print them, so they prove nothing by themselves.
type Complaints struct {
	tail  []byte
	heard atomic.Bool
}

// Each lacks its first letter, which Go's programs write in lower case. ENOSPC
// by itself is no sign, as Node also says it of a lack of file watchers.
var complaints = [][]byte{[]byte("o space left on device"), []byte("isk quota exceeded")}

const maxComplaint = 32

// Scan takes the next piece of the output.
func (c *Complaints) Scan(piece []byte) {
	c.tail = append(c.tail, piece[:min(len(piece), maxComplaint)]...)
	for _, words := range complaints {
		if bytes.Contains(c.tail, words) || bytes.Contains(piece, words) {
			c.heard.Store(true)
		}
	}
	if len(piece) <= maxComplaint {
		piece = c.tail
	}
	c.tail = append(c.tail[:0], piece[max(len(piece)-maxComplaint, 0):]...)
}

// Heard reports whether the output had such words. It is safe to call during Scan.
func (c *Complaints) Heard() bool { return c.heard.Load() }
