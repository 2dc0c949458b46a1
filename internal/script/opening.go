package script

import (
	"bytes"
	"io"
)

// opening takes away the line with which the launcher begins a step's output.
type opening struct {
	out     io.Writer
	line    []byte
	matched int
	passed  bool
	missing func()
}

// SkipOpening passes on the output of the step that has token, without its
// opening line. It calls missing first if the output begins with anything else.
func SkipOpening(out io.Writer, token string, missing func()) io.Writer {
	return &opening{out: out, line: []byte(string(closingMark) + "drone:" + token + " begins\n"), missing: missing}
}

func (o *opening) Write(p []byte) (int, error) {
	text := p
	if !o.passed {
		n := min(len(p), len(o.line)-o.matched)
		if bytes.Equal(p[:n], o.line[o.matched:][:n]) {
			o.matched += n
			text, o.passed = p[n:], o.matched == len(o.line)
		} else {
			o.missing()
			text, o.passed = append(bytes.Clone(o.line[:o.matched]), p...), true
		}
	}
	if _, err := o.out.Write(text); err != nil {
		return 0, err
	}
	return len(p), nil
}
