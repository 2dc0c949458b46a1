package script

import (
	"bytes"
	"io"
	"slices"
)

// Scanner passes a step's output on, without the launcher's lines and up to the closing one.
// Those lines may follow other text directly, and may come in pieces.
type Scanner struct {
	out  io.Writer
	mark []byte
	// held may be the beginning of a line of the launcher's.
	held     []byte
	progress progress
}

// NewScanner looks for the lines that have token, and tells on of them. The step has at most maxTries tries.
func NewScanner(out io.Writer, token string, maxTries int, on Handlers) *Scanner {
	return &Scanner{out: out, mark: markOf(token), progress: newProgress(maxTries, on)}
}

// HasBegun reports whether the first MaxPreamble bytes of a log show that its step has passed the gate.
func HasBegun(head []byte, token string) bool {
	scanner := NewScanner(io.Discard, token, 0, Handlers{})
	_, _ = scanner.Write(head) // Discard never fails
	return scanner.progress.begun || len(head) >= MaxPreamble
}

func (s *Scanner) Write(p []byte) (int, error) {
	text := p
	if len(s.held) > 0 {
		text = slices.Concat(s.held, p)
		s.held = nil
	}
	for len(text) > 0 && !s.progress.closed {
		plain := s.plainLength(text)
		if plain == 0 {
			text = s.takeLine(text)
			continue
		}
		s.progress.printed(plain)
		if _, err := s.out.Write(text[:plain]); err != nil {
			return 0, err
		}
		text = text[plain:]
	}
	return len(p), nil
}

// Flush passes on what looked like the beginning of a line of the launcher's.
func (s *Scanner) Flush() error {
	held := s.held
	s.held = nil
	_, err := s.out.Write(held)
	return err
}

// plainLength gives the number of bytes before the first that may begin a line of the launcher's.
func (s *Scanner) plainLength(text []byte) int {
	for at := 0; ; at++ {
		next := bytes.IndexByte(text[at:], markByte)
		if next < 0 {
			return len(text)
		}
		at += next
		if s.mayBeginLine(text[at:]) {
			return at
		}
	}
}

func (s *Scanner) mayBeginLine(text []byte) bool {
	rest, marked := bytes.CutPrefix(text, s.mark)
	if !marked {
		return bytes.HasPrefix(s.mark, text)
	}
	return len(rest) < maxLine || bytes.IndexByte(rest[:maxLine], '\n') >= 0
}

// takeLine acts on the line that text begins with, or holds it until it is whole.
func (s *Scanner) takeLine(text []byte) (rest []byte) {
	line, rest, whole := bytes.Cut(text, []byte("\n"))
	if !whole {
		s.held = bytes.Clone(text)
		return nil
	}
	s.progress.reported(parseLine(string(line[len(s.mark):])))
	return rest
}
