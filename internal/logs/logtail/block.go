package logtail

import (
	"bytes"
	"encoding/binary"
	"iter"
)

const (
	// maxLine is the most that steplog passes on as one line.
	maxLine = 64 << 10
	// A run's header has the second in which its lines came, and their length.
	headerSize = 8
	blockSize  = headerSize + maxLine
)

// block is a stretch of a log, as runs of lines that came in the same second.
// A line with no newline ends its run.
type block struct {
	firstLine int
	textSize  int64
	// data is nil once the block is on disk, where it has length bytes at offset.
	data   []byte
	offset int64
	length int
	// lastRun is where the last run's header is in data.
	lastRun int
}

func (b *block) fits(line string) bool { return len(b.data)+headerSize+len(line) <= blockSize }

func (b *block) add(line string, seconds uint32) {
	if !bytes.HasSuffix(b.data, []byte("\n")) || binary.BigEndian.Uint32(b.data[b.lastRun:]) != seconds {
		b.lastRun = len(b.data)
		b.data = append(binary.BigEndian.AppendUint32(b.data, seconds), 0, 0, 0, 0)
	}
	b.data = append(b.data, line...)
	binary.BigEndian.PutUint32(b.data[b.lastRun+4:], uint32(len(b.data)-b.lastRun-headerSize))
	b.textSize += int64(len(line))
}

// decode gives each line of a block's data, with its second.
func decode(data []byte) iter.Seq2[[]byte, int64] {
	return func(yield func([]byte, int64) bool) {
		for rest := data; len(rest) > 0; {
			seconds, end := binary.BigEndian.Uint32(rest), headerSize+binary.BigEndian.Uint32(rest[4:])
			for line := range bytes.Lines(rest[headerSize:end]) {
				if !yield(line, int64(seconds)) {
					return
				}
			}
			rest = rest[end:]
		}
	}
}
