package console

import (
	"bytes"
	"fmt"
	"strings"
)

// maxPaused bounds the output that is kept during a pause.
const maxPaused = 16 << 20

// Pause keeps all output back until resume is called, so that something else can use the terminal.
func (c *Console) Pause() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endLine()
	out, kept := c.out, &backlog{}
	c.out = kept
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.endLine()
		c.out = out
		c.print(kept.String())
	}
}

// backlog keeps the first maxPaused bytes, and counts the lines after them.
type backlog struct {
	text      strings.Builder
	lostLines int
}

func (b *backlog) Write(p []byte) (int, error) {
	if b.text.Len() < maxPaused {
		return b.text.Write(p)
	}
	b.lostLines += bytes.Count(p, []byte("\n"))
	return len(p), nil
}

func (b *backlog) String() string {
	if b.lostLines == 0 {
		return b.text.String()
	}
	return fmt.Sprintf("%s\n[runner] %d more lines came while the shell was open, and are left out.\n", strings.TrimSuffix(b.text.String(), "\n"), b.lostLines)
}
