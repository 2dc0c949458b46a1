package logtail

import (
	"slices"
	"strings"
	"sync"
)

// MaxSize is how much of a log is kept.
const MaxSize = 5 << 20

// Tail keeps the end of one log. It is safe for concurrent use.
type Tail struct {
	store *Store

	mu     sync.Mutex
	file   blockFile
	full   []block
	newest block
	// lines counts all that were added. held and dropped are the bytes of text that are still there, and that were cut.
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
	filled := t.add(text, uint32(max(seconds, 0)))
	if filled {
		t.store.enforceBudget()
	}
}

func (t *Tail) add(text string, seconds uint32) (filled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for text != "" && !t.closed {
		line := text[:min(len(text), maxLine)]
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
	for len(t.full) > 0 && t.held-t.full[0].textSize >= MaxSize {
		t.dropOldest()
	}
	filled := t.newest
	t.newest = block{firstLine: t.lines, data: filled.data[:0]}
	filled.length = len(filled.data)
	if err := t.moveToDisk(&filled); err != nil {
		filled.data = slices.Clone(filled.data)
		t.store.chargeMemory(t, int64(filled.length))
	}
	t.full = append(t.full, filled)
}

func (t *Tail) moveToDisk(b *block) error {
	offset, err := t.file.write(b.data)
	if err != nil {
		t.diskErr = err
		return err
	}
	b.offset, b.data = offset, nil
	return nil
}

func (t *Tail) dropOldest() {
	oldest := t.full[0]
	t.full = slices.Delete(t.full, 0, 1)
	t.held, t.dropped = t.held-oldest.textSize, t.dropped+oldest.textSize
	if oldest.data == nil {
		t.file.markFree(oldest.offset)
	} else {
		t.store.chargeMemory(t, -int64(oldest.length))
	}
}

// freeMemory moves a block from memory to disk. If it cannot, it drops the oldest block and returns why.
func (t *Tail) freeMemory() (diskErr error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.full, func(b block) bool { return b.data != nil })
	if i < 0 {
		return nil
	}
	if err := t.moveToDisk(&t.full[i]); err != nil {
		t.dropOldest()
		return err
	}
	t.store.chargeMemory(t, -int64(t.full[i].length))
	return nil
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
	return min(t.held, MaxSize)
}

// Close frees the log's memory and disk. It is empty from then on.
func (t *Tail) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.full) > 0 {
		t.dropOldest()
	}
	t.file.close()
	t.newest, t.held, t.closed = block{firstLine: t.lines}, 0, true
}
