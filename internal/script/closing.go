package script

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/usage"
)

// The closing line begins with this byte. The launcher makes it with printf,
// so no listing of a script, a command line or the environment holds it.
const closingMark = '\x1e'

const longestClosing = 512

// Closing is what the last line of a step's output says.
type Closing struct {
	ExitCode int
	// Stopped means that the step exited with 0 after SIGTERM, and its container
	// will with 143. The signal may have been the step's own, as from "kill 0".
	Stopped bool
	// Used is nil if the step was not measured.
	Used *usage.Sample
}

// Scanner passes a step's output on, up to its closing line. That line may
// follow other text directly, and may come in pieces.
type Scanner struct {
	out     io.Writer
	prefix  []byte
	held    []byte
	found   bool
	onFound func(Closing)
}

// NewScanner looks for the closing line that has token, and calls found once
// all that came before it has been written to out.
func NewScanner(out io.Writer, token string, found func(Closing)) *Scanner {
	return &Scanner{out: out, prefix: []byte(string(closingMark) + "drone:" + token + " exit="), onFound: found}
}

func (s *Scanner) Write(p []byte) (int, error) {
	text := p
	if len(s.held) > 0 {
		text = append(s.held, p...) //nolint:gocritic // held is given up on the next line
		s.held = nil
	}
	for len(text) > 0 && !s.found {
		plain := s.plainLength(text)
		if plain == 0 {
			s.examine(text)
			break
		}
		if _, err := s.out.Write(text[:plain]); err != nil {
			return 0, err
		}
		text = text[plain:]
	}
	return len(p), nil
}

// Flush passes on what looked like the beginning of a closing line.
func (s *Scanner) Flush() error {
	held := s.held
	s.held = nil
	_, err := s.out.Write(held)
	return err
}

// plainLength gives the number of bytes before the first that may begin the closing line.
func (s *Scanner) plainLength(text []byte) int {
	for at := 0; ; at++ {
		next := bytes.IndexByte(text[at:], closingMark)
		if next < 0 {
			return len(text)
		}
		if at += next; s.mayClose(text[at:]) {
			return at
		}
	}
}

func (s *Scanner) mayClose(text []byte) bool {
	if len(text) < len(s.prefix) {
		return bytes.HasPrefix(s.prefix, text)
	}
	if !bytes.HasPrefix(text, s.prefix) {
		return false
	}
	line, _, whole := bytes.Cut(text[len(s.prefix):], []byte("\n"))
	if !whole {
		return len(line) < longestClosing
	}
	_, ok := parseClosing(string(line))
	return ok
}

func (s *Scanner) examine(text []byte) {
	line, _, whole := bytes.Cut(text, []byte("\n"))
	if !whole {
		s.held = bytes.Clone(text)
		return
	}
	closing, _ := parseClosing(string(line[len(s.prefix):]))
	s.found = true
	s.onFound(closing)
}

// parseClosing reads "CODE NAME=VALUE ..." or "stopped".
func parseClosing(line string) (Closing, bool) {
	if line == "stopped" {
		return Closing{Stopped: true}, true
	}
	code, rest, _ := strings.Cut(line, " ")
	exitCode, err := strconv.Atoi(code)
	if err != nil {
		return Closing{}, false
	}
	if rest == "" {
		return Closing{ExitCode: exitCode}, true
	}
	return Closing{ExitCode: exitCode, Used: parseNotes(rest).sample()}, true
}

// notes are the launcher's readings. A counter has two: before and after the step.
type notes map[string][]float64

func parseNotes(text string) notes {
	read := notes{}
	for note := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(note, "=")
		if number, err := strconv.ParseFloat(value, 64); err == nil && number >= 0 && number < 1<<62 {
			read[name] = append(read[name], number)
		}
	}
	return read
}

func (n notes) sample() *usage.Sample {
	sample := &usage.Sample{
		Elapsed:    n.growth("uptime", time.Second),
		CPU:        max(n.growth("cpu_us", time.Microsecond), n.growth("cpu_ns", time.Nanosecond)),
		Throttled:  max(n.growth("throttled_us", time.Microsecond), n.growth("throttled_ns", time.Nanosecond)),
		PeakMemory: n.size("peak", 1),
		Cache:      n.size("cache", 1),
		Workspace:  n.size("workspace_kib", 1024),
		Waited:     -1, Memory: -1, Kills: -1,
	}
	// The kernel counts shared memory as cache, but cannot drop it.
	if shared := n.size("shared", 1); shared > 0 && sample.Cache >= shared {
		sample.Cache -= shared
	}
	return sample
}

func (n notes) growth(name string, unit time.Duration) time.Duration {
	if len(n[name]) != 2 {
		return -1
	}
	return time.Duration((n[name][1] - n[name][0]) * float64(unit)).Round(time.Microsecond)
}

func (n notes) size(name string, unit int64) int64 {
	if len(n[name]) != 1 {
		return -1
	}
	return int64(n[name][0]) * unit
}
