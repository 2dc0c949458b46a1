package logtail

import (
	"slices"
	"strings"
	"sync"
)

// Largest is how much of a log is kept.
const Largest = 5 << 20

// Tail keeps the end of one log. It is safe for concurrent use.
type Tail struct {
	store *Store

	mu     sync.Mutex
	file   blockFile
	full   []block
	newest block
	// lines counts all that were added. held and dropped count bytes of text.
	lines         int
	held, dropped int64
	// diskErr is why a block last had to stay in memory.
	diskErr error
	closed  bool
}

// NewTail starts an empty log. The caller must Close it.
func (s *Store) NewTail() *Tail { return &Tail{store: s, file: blockFile{store: s}} }

// Add appends masked text, which came that many seconds into the step.
// A line of more than 64 KiB is kept as several.
func (t *Tail) Add(text string, seconds int64) {
	if filled := t.add(text, uint32(max(seconds, 0))); filled {
		t.store.enforceBudget()
	}
}

func (t *Tail) add(text string, seconds uint32) (filled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for text != "" && !t.closed {
		line := text[:min(len(text), longestLine)]
		if end := strings.IndexByte(line, '\n'); end >= 0 {
			line = line[:end+1]
		}
		if !t.newest.fits(line) {
			t.startBlock()
			filled = true
		}
		t.newest.add(line, seconds)
		t.lines++
		t.held += int64(len(line))
		text = text[len(line):]
	}
	return filled
}

// startBlock puts the newest block on disk, or else keeps a copy in memory.
func (t *Tail) startBlock() {
	for len(t.full) > 0 && t.held-t.full[0].textSize >= Largest {
		t.dropOldest()
	}
	filled := t.newest
	t.newest = block{firstLine: t.lines, data: filled.data[:0]}
	filled.length = len(filled.data)
	if !t.moveToDisk(&filled) {
		filled.data = slices.Clone(filled.data)
		t.store.chargeMemory(t, int64(filled.length))
	}
	t.full = append(t.full, filled)
}

func (t *Tail) moveToDisk(b *block) (moved bool) {
	offset, err := t.file.write(b.data)
	if err != nil {
		t.diskErr = err
		return false
	}
	b.offset, b.data = offset, nil
	return true
}

func (t *Tail) dropOldest() {
	oldest := t.full[0]
	t.full = slices.Delete(t.full, 0, 1)
	t.held, t.dropped = t.held-oldest.textSize, t.dropped+oldest.textSize
	if oldest.data == nil {
		t.file.release(oldest.offset)
	} else {
		t.store.chargeMemory(t, -int64(oldest.length))
	}
}

// shrink moves a block from memory to disk. If it cannot, it drops the oldest block and returns why.
func (t *Tail) shrink() (diskErr error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.full, func(b block) bool { return b.data != nil })
	if i < 0 {
		return nil
	}
	if t.moveToDisk(&t.full[i]) {
		t.store.chargeMemory(t, -int64(t.full[i].length))
		return nil
	}
	t.dropOldest()
	return t.diskErr
}

// End gives the number that the next line will get. Lines count from 0.
func (t *Tail) End() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lines
}

// Size gives the bytes of text that an upload would have at most.
func (t *Tail) Size() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return min(t.held, Largest)
}

// Close gives the log's room back. It is empty from then on.
func (t *Tail) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.full) > 0 {
		t.dropOldest()
	}
	t.file.close()
	t.newest, t.held, t.closed = block{firstLine: t.lines}, 0, true
}
