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

// Fullness gives the part of a claim that is in use, by bytes or by files. A filesystem of another size than
// the claim's capacity is shared with others, as a directory on the node's disk is, and says nothing of this claim.
func Fullness(fs script.Filesystem, capacity int64) (part float64) {
	if fs.Bytes <= minOwnShare*float64(capacity) || fs.Bytes > maxOwnShare*float64(capacity) {
		return 0
	}
	part = 1 - fs.FreeBytes/fs.Bytes
	if fs.Files > 0 {
		part = max(part, 1-fs.FreeFiles/fs.Files)
	}
	return part
}

// Complaints looks in a step's output for the words of a full disk. A plugin has no launcher
// to measure its cache, and a tool that runs out of room may remove what it has half written.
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
