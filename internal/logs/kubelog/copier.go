// Package kubelog turns the kubelet's answers to log requests into one stream
// with no line lost or doubled. It works on readers, and makes no request.
//
// The answers overlap: a request can only start at a whole second, and around
// a rotation the kubelet sends its newest file twice. Each line's timestamp
// tells whether it was seen. Stamps go backwards between standard output and
// standard error, and some runtimes give several lines the same one.
package kubelog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"time"
)

var (
	// ErrComplaint means that the kubelet answered with an error message in place of the log.
	// It does so for a moment when it tries to rotate the log of a container that has just ended.
	ErrComplaint = errors.New("the node does not serve it")
	// ErrRemoved is the complaint that the container is gone, and its log with it.
	ErrRemoved = fmt.Errorf("%w, as the container was removed", ErrComplaint)
)

const (
	gapNote      = "gap: the node rotated this log before it was read, so some lines may be missing here"
	rotationNote = "gap: the node rotated this log while it was being read, so some lines above may be missing"
	endNote      = "gap: the node rotated this log before it was read, so its end may be missing"
)

// Copier copies the log of one container, from any number of answers.
type Copier struct {
	out  io.Writer
	note func(string)
	log  progress
	// emptied means that the last answer had no line, not even one that was seen before.
	emptied bool
}

// progress is how much of a log has been copied.
type progress struct {
	seen seenLines
	// open is the line at which the last answer stopped, and how much of it was copied.
	open       position
	openLength int
}

// position names a line: its stamp, and how many lines with that stamp came just before.
type position struct {
	stamp int64
	nth   int32
}

// NewCopier writes lines to out without their stamps, and tells note of gaps.
func NewCopier(out io.Writer, note func(string)) *Copier { return &Copier{out: out, note: note} }

// Since gives the time from which the next request should ask, or zero for the beginning.
func (c *Copier) Since() time.Time {
	if c.log.seen.empty() {
		return time.Time{}
	}
	since := c.log.seen.newest
	if c.log.openLength > 0 {
		since = min(since, c.log.open.stamp)
	}
	return time.Unix(0, since).Add(-maxStampDisorder)
}

// maxStampDisorder is the most by which a line's stamp may be older than that of the line before.
const maxStampDisorder = 250 * time.Millisecond

// Copy reads one answer, which must have timestamps, to its end. It reports
// whether it copied anything.
func (c *Copier) Copy(answer io.Reader) (copied bool, err error) {
	r := answerReader{out: c.out, note: c.note, log: &c.log, in: bufio.NewReaderSize(answer, 32<<10), resuming: !c.log.seen.empty()}
	for err == nil {
		err = r.line()
	}
	if errors.Is(err, io.EOF) {
		err = r.complaint
	}
	c.emptied = r.resuming
	return r.copied, err
}

// End is called after a whole answer that was requested after the container's end. If that
// answer was empty, the kubelet has rotated the log after its last line, and End notes a gap.
func (c *Copier) End() {
	if c.emptied {
		c.note(endNote)
	}
}
