package cache

import (
	"bytes"
	"sync/atomic"

	"github.com/dronerunnerkube/drone-runner-kube/internal/script"
)

// fullAt leaves the next build a fifth of the claim to write in.
const fullAt = 0.8

// Fullness gives the part of a claim that is in use, by bytes or by files, and whether the claim should start afresh.
// A filesystem that is much larger than any claim is shared with others, and says nothing of this one.
func Fullness(fs script.Filesystem, largest int64) (part float64, isFull bool) {
	if fs.Bytes == 0 || fs.Bytes > 2*float64(largest) {
		return 0, false
	}
	if part = 1 - fs.FreeBytes/fs.Bytes; fs.Files > 0 {
		part = max(part, 1-fs.FreeFiles/fs.Files)
	}
	return part, part >= fullAt
}

// Complaints looks in a step's output for the words of a full disk. A plugin has no launcher
// to measure its cache, and a tool that runs out of room may remove what it has half written.
type Complaints struct {
	tail  []byte
	heard atomic.Bool
}

// Each lacks its first letter, which Go's programs write in lower case.
var complaints = [][]byte{[]byte("o space left on device"), []byte("isk quota exceeded"), []byte("ENOSPC")}

const longestComplaint = 32

// Scan takes the next piece of the output.
func (c *Complaints) Scan(piece []byte) {
	c.tail = append(c.tail, piece[:min(len(piece), longestComplaint)]...)
	for _, words := range complaints {
		if bytes.Contains(c.tail, words) || bytes.Contains(piece, words) {
			c.heard.Store(true)
		}
	}
	if len(piece) <= longestComplaint {
		piece = c.tail
	}
	c.tail = append(c.tail[:0], piece[max(len(piece)-longestComplaint, 0):]...)
}

// Heard reports whether the output had such words. It is safe to call during Scan.
func (c *Complaints) Heard() bool { return c.heard.Load() }
