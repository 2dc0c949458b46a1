package logtail

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const (
	// A line costs about 40 bytes of an upload beside its text.
	// So only the last maxSeparateLines are sent one by one, and older ones are joined.
	maxSeparateLines = 50_000
	maxJoined        = 8 << 10
)

// From gives lines for the live log, from that number or else the oldest held,
// and the number to ask for next. Their text fits maxBytes, unless there is only one.
func (t *Tail) From(number, maxBytes int) (lines []drone.Line, next int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for line := range t.read(number) {
		maxBytes -= len(line.Message)
		if maxBytes < 0 && len(lines) > 0 {
			return lines, line.Number
		}
		lines = append(lines, line)
	}
	return lines, t.lines
}

// Text gives all that was added, or fails if some of it is lost.
func (t *Tail) Text() (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dropped > 0 {
		return "", errors.New(t.whyCut(MaxSize))
	}
	var text strings.Builder
	text.Grow(int(t.held))
	for line := range t.read(0) {
		text.WriteString(line.Message)
	}
	return text.String(), nil
}

// Stored gives the log to upload, numbered from 0: its last lines that fit limit,
// and at least one. If it was cut, a first line says so. The loop must not call the Tail.
func (t *Tail) Stored(limit int64) iter.Seq[drone.Line] {
	return func(yield func(drone.Line) bool) {
		t.mu.Lock()
		defer t.mu.Unlock()
		number := 0
		for line := range joinBefore(t.lines-maxSeparateLines, t.last(limit)) {
			line.Number = number
			if !yield(line) {
				return
			}
			number++
		}
	}
}

func (t *Tail) last(limit int64) iter.Seq[drone.Line] {
	return func(yield func(drone.Line) bool) {
		kept, cut := t.held, t.dropped > 0
		for line := range t.read(0) {
			size := int64(len(line.Message))
			if kept > limit && line.Number < t.lines-1 {
				kept, cut = kept-size, true
				continue
			}
			if cut {
				// How much came before is not known: the node may have rotated any amount away unread.
				note := "this log was cut to its last " + quantity.FormatBytes(min(t.held, limit))
				if limit < MaxSize || t.held < MaxSize {
					note += ", as " + t.whyCut(limit)
				}
				if !yield(drone.Line{Number: t.lines, Message: steplog.Noted(note), Timestamp: line.Timestamp}) {
					return
				}
				cut = false
			}
			if !yield(line) {
				return
			}
		}
	}
}

func (t *Tail) whyCut(limit int64) string {
	if t.held >= limit {
		return "the Drone server, or a proxy before it, took no larger one"
	}
	return t.store.explain(t.diskErr)
}

// joinBefore joins the whole lines whose numbers are below end.
func joinBefore(end int, lines iter.Seq[drone.Line]) iter.Seq[drone.Line] {
	return func(yield func(drone.Line) bool) {
		var joined drone.Line
		var text []byte
		flush := func() bool {
			joined.Message, text = string(text), text[:0]
			return joined.Message == "" || yield(joined)
		}
		for line := range lines {
			joins := line.Number < end && strings.HasSuffix(line.Message, "\n")
			if (!joins || len(text)+len(line.Message) > maxJoined) && !flush() {
				return
			}
			if len(text) == 0 {
				joined = line
			}
			if joins {
				text = append(text, line.Message...)
			} else if !yield(line) {
				return
			}
		}
		flush()
	}
}

// read gives the held lines from that number on. The caller holds the lock.
func (t *Tail) read(from int) iter.Seq[drone.Line] {
	return func(yield func(drone.Line) bool) {
		blocks := append(slices.Clip(t.full), t.newest)
		for len(blocks) > 1 && blocks[1].firstLine <= from {
			blocks = blocks[1:]
		}
		for _, b := range blocks {
			number := b.firstLine
			for text, seconds := range decode(t.load(b)) {
				if number >= from && !yield(drone.Line{Number: number, Message: string(text), Timestamp: seconds}) {
					return
				}
				number++
			}
		}
	}
}

// load gives a block's data, or a note in its place if the disk has lost it.
func (t *Tail) load(b block) []byte {
	if b.data != nil || b.length == 0 {
		return b.data
	}
	data, err := t.file.read(b)
	if err != nil {
		var note block
		note.add(steplog.Noted(fmt.Sprintf("gap: some lines are missing here, as the runner cannot read them from its disk: %v", err)), 0)
		return note.data
	}
	return data
}
