package console

import (
	"strings"
	"testing"
)

func TestAPauseKeepsOutputBackUpToABound(t *testing.T) {
	var out strings.Builder
	c := New(&out, false)
	c.Line(1, "unfinished")
	resume := c.Pause()
	c.Line(2, "kept\n")
	c.Line(2, strings.Repeat("x", maxPaused)+"\nlost\nlost\n")
	if got := out.String(); got != "[step 1] unfinished\n" {
		t.Errorf("during the pause, the output is %.100q", got)
	}
	resume()
	c.Line(1, "later\n")
	got := out.String()
	if !strings.Contains(got, "\n[step 2] kept\n") || strings.Contains(got, "lost") || !strings.Contains(got, "x\n[runner] 2 more lines") || !strings.HasSuffix(got, "\n[step 1] later\n") {
		t.Errorf("the output begins with %.60q, and ends with %q", got, got[max(len(got)-200, 0):])
	}
}
