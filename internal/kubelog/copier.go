// Package kubelog turns the kubelet's answers to log requests into one stream
// with no line lost or doubled. It works on readers, and touches nothing.
//
// The answers overlap: a request can only start at a whole second, and around
// a rotation the kubelet sends its newest file twice. Each line's timestamp
// tells whether it was seen. Stamps go backwards between standard output and
// standard error, and some runtimes give several lines the same one.
package kubelog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"
)

var (
	// ErrComplaint means that the kubelet answered with words of its own in place of the log.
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
	seen history
	// open is the line at which the last answer stopped, and how much of it was copied.
	open       position
	openLength int
	// emptied means that the last answer had no line, not even one that was seen before.
	emptied bool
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
	if c.seen.empty() {
		return time.Time{}
	}
	since := c.seen.newest()
	if c.openLength > 0 {
		since = min(since, c.open.stamp)
	}
	return time.Unix(0, since).Add(-stampDisorder)
}

// stampDisorder is the most by which a line's stamp may be older than that of the line before.
const stampDisorder = 250 * time.Millisecond

// Copy reads one answer, which must have timestamps, to its end. It reports
// whether it copied anything.
func (c *Copier) Copy(answer io.Reader) (copied bool, err error) {
	pass := pass{Copier: c, in: bufio.NewReaderSize(answer, 32<<10), resuming: !c.seen.empty()}
	for err == nil {
		err = pass.line()
	}
	if errors.Is(err, io.EOF) {
		err = pass.complaint
	}
	c.emptied = pass.resuming
	return pass.copied, err
}

// End says that the last answer was whole, and begun after the container's end.
// If the kubelet rotated the log after its last line, that answer was empty.
func (c *Copier) End() {
	if c.emptied {
		c.note(endNote)
	}
}

// pass is the reading of one answer.
type pass struct {
	*Copier
	in *bufio.Reader
	at position
	// resuming holds until the answer's first line shows whether it overlaps with what was seen.
	resuming  bool
	copied    bool
	repeating bool
	complaint error
}

func (p *pass) line() error {
	piece, err := p.in.ReadSlice('\n')
	stamp, text, ok := cutStamp(piece)
	if !ok {
		// The kubelet's own words, a stamp that the end of the answer cut short, or the rest
		// of a long line that began before the time asked for. Stamped lines follow only the last.
		if len(piece) > 0 && (piece[0] < '0' || piece[0] > '9') {
			p.complaint = complaintIn(piece)
		}
		_, _, err = p.copyRest(nil, err, -1)
		return err
	}
	p.complaint = nil
	p.advance(stamp)
	skip := p.judge()
	length, whole, err := p.copyRest(text, err, skip)
	if skip >= 0 {
		p.open = p.at
		if p.openLength = max(length, skip); whole {
			p.openLength = 0
		}
		if whole || p.openLength > 0 {
			p.seen.add(p.at)
		}
	}
	return err
}

func (p *pass) advance(stamp int64) {
	if stamp == p.at.stamp {
		p.at.nth++
	} else {
		p.at = position{stamp: stamp}
	}
}

// judge gives the number of the line's bytes that were copied before, or -1 for all.
func (p *pass) judge() (skip int) {
	resuming, known := p.resuming, p.seen.has(p.at)
	p.resuming = false
	switch {
	case p.openLength > 0 && p.at == p.open:
		return p.openLength
	case known, !resuming && p.beginsRepeat():
		if p.copied && !p.repeating {
			p.note(rotationNote)
		}
		p.repeating = true
		return -1
	case resuming && p.at.stamp < p.seen.newest():
		return -1 // the second half of a line, which a rotation made the first line of a file
	case resuming:
		p.note(gapNote)
	}
	p.repeating = false
	return 0
}

// beginsRepeat reports whether the line is the second half of one that was copied whole.
// When the kubelet starts its newest file again, that half comes with a stamp of its own.
func (p *pass) beginsRepeat() bool {
	if p.seen.empty() || p.at.stamp >= p.seen.newest() {
		return false
	}
	ahead, _ := p.in.Peek(p.in.Buffered()) // waiting for more would hold back a live line
	stamp, _, ok := cutStamp(ahead)
	return ok && stamp > p.at.stamp && p.seen.has(position{stamp: stamp})
}

// copyRest reads on to the end of the line that text begins, and copies all but its first skip bytes.
func (p *pass) copyRest(text []byte, err error, skip int) (length int, whole bool, _ error) {
	for {
		if skip >= 0 && length+len(text) > skip {
			p.copied = true
			if _, err := p.out.Write(text[max(skip-length, 0):]); err != nil {
				return length, false, err
			}
		}
		length += len(text)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return length, err == nil, err
		}
		text, err = p.in.ReadSlice('\n')
	}
}

// complaintIn quotes nothing, since a line with no stamp may also be a step's.
func complaintIn(line []byte) error {
	if bytes.HasPrefix(line, []byte("unable to retrieve container logs")) || bytes.HasPrefix(line, []byte("rpc error: code = NotFound")) {
		return ErrRemoved
	}
	return ErrComplaint
}

func cutStamp(line []byte) (stamp int64, text []byte, ok bool) {
	head, text, found := bytes.Cut(line, []byte(" "))
	var parsed time.Time
	if !found || len(head) > len(time.RFC3339Nano) || parsed.UnmarshalText(head) != nil {
		return 0, nil, false
	}
	return parsed.UnixNano(), text, true
}
