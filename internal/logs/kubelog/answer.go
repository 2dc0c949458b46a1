package kubelog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"time"
)

// answerReader reads one answer.
type answerReader struct {
	out  io.Writer
	note func(string)
	log  *progress
	in   *bufio.Reader
	at   position
	// resuming holds until the answer's first line shows whether it overlaps with what was seen.
	resuming  bool
	copied    bool
	repeating bool
	complaint error
}

func (r *answerReader) line() error {
	piece, err := r.in.ReadSlice('\n')
	stamp, text, ok := cutStamp(piece)
	if !ok {
		// This is the kubelet's error message, a stamp that the end of the answer cut short, or the rest
		// of a long line that began before the time asked for. Stamped lines follow only the last.
		if len(piece) > 0 && (piece[0] < '0' || piece[0] > '9') {
			r.complaint = complaintIn(piece)
		}
		_, _, err = r.copyRest(nil, err, -1)
		return err
	}
	r.complaint = nil
	r.advance(stamp)
	skip := r.classify()
	length, whole, err := r.copyRest(text, err, skip)
	if skip >= 0 {
		r.log.open = r.at
		r.log.openLength = max(length, skip)
		if whole {
			r.log.openLength = 0
		}
		if whole || r.log.openLength > 0 {
			r.log.seen.add(r.at)
		}
	}
	return err
}

func (r *answerReader) advance(stamp int64) {
	if stamp == r.at.stamp {
		r.at.nth++
	} else {
		r.at = position{stamp: stamp}
	}
}

// classify notes any gap before the line, and gives the number of the line's bytes that were copied before, or -1 for all.
func (r *answerReader) classify() (skip int) {
	resuming, known := r.resuming, r.log.seen.has(r.at)
	r.resuming = false
	switch {
	case r.log.openLength > 0 && r.at == r.log.open:
		return r.log.openLength
	case known, !resuming && r.beginsRepeat():
		if r.copied && !r.repeating {
			r.note(rotationNote)
		}
		r.repeating = true
		return -1
	case resuming && r.at.stamp < r.log.seen.newest:
		return -1 // the second half of a line, which a rotation made the first line of a file
	case resuming:
		r.note(gapNote)
	}
	r.repeating = false
	return 0
}

// beginsRepeat reports whether the line is the second half of one that was copied whole.
// When the kubelet starts its newest file again, that half comes with a stamp of its own.
func (r *answerReader) beginsRepeat() bool {
	if r.log.seen.empty() || r.at.stamp >= r.log.seen.newest {
		return false
	}
	ahead, _ := r.in.Peek(r.in.Buffered()) // waiting for more would hold back a live line
	stamp, _, ok := cutStamp(ahead)
	return ok && stamp > r.at.stamp && r.log.seen.has(position{stamp: stamp})
}

// copyRest reads on to the end of the line that text begins, and copies all but its first skip bytes.
func (r *answerReader) copyRest(text []byte, err error, skip int) (length int, whole bool, _ error) {
	for {
		if skip >= 0 && length+len(text) > skip {
			r.copied = true
			if _, err := r.out.Write(text[max(skip-length, 0):]); err != nil {
				return length, false, err
			}
		}
		length += len(text)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return length, err == nil, err
		}
		text, err = r.in.ReadSlice('\n')
	}
}

// complaintIn leaves the line's text out of the error, since it may be a step's and hold a secret.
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
