package script

import (
	"bytes"
	"io"
)

// LongestPreamble bounds what a container prints before its step begins, such
// as bash's complaint about a locale. Any more is the step's own output.
const LongestPreamble = 4096

// markOf begins each of the launcher's lines.
func markOf(token string) []byte { return []byte(string(closingMark) + "drone:" + token + " ") }

// HasBegun reports whether the first LongestPreamble bytes of a log show that its step has passed the gate.
func HasBegun(head []byte, token string) bool {
	return len(head) >= LongestPreamble || bytes.Contains(head, markOf(token))
}

// opening takes away the line with which the launcher begins a step's output.
type opening struct {
	out   io.Writer
	token string
	// held may be the beginning of that line, and passed counts what came before.
	held   []byte
	passed int
	begun  func(whole bool)
}

// SkipOpening passes a container's output on, without the opening line of the
// step that has token. It calls begun once the step is known to run. The log is
// not whole if that line never came, because the node has rotated it away.
func SkipOpening(out io.Writer, token string, begun func(whole bool)) io.Writer {
	return &opening{out: out, token: token, begun: begun}
}

func (o *opening) Write(p []byte) (int, error) {
	text := p
	if o.begun != nil {
		text = o.search(append(o.held, p...))
	}
	if _, err := o.out.Write(text); err != nil {
		return 0, err
	}
	return len(p), nil
}

// search gives the part of text that can be passed on.
func (o *opening) search(text []byte) []byte {
	line := append(markOf(o.token), "begins\n"...)
	before, after, whole := bytes.Cut(text, line)
	o.held = nil
	if at := bytes.LastIndexByte(text, closingMark); !whole && at >= 0 && bytes.HasPrefix(line, text[at:]) {
		before, o.held = text[:at], bytes.Clone(text[at:])
	}
	o.passed += len(before)
	if !whole && o.passed < LongestPreamble && !HasBegun(before, o.token) {
		return before
	}
	o.begun(whole)
	o.begun = nil
	return bytes.Join([][]byte{before, after, o.held}, nil)
}
