package script

import (
	"bytes"
	"io"
	"strconv"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// The launcher's lines begin with this byte. It makes it with printf,
// so no listing of a script, a command line or the environment holds it.
const closingMark = '\x1e'

// longestLine bounds a line of the launcher's, after its mark.
const longestLine = 512

// Closing is what the last line of a step's output says.
type Closing struct {
	ExitCode int
	// Stopped means that the step exited with 0 after SIGTERM, and its container
	// will with 143. The signal may have been the step's own, as from "kill 0".
	Stopped bool
	// Used is nil if the step was not measured.
	Used  *usage.Sample
	Cache Filesystem
}

// Scanner passes a step's output on, without the launcher's reports and up to its
// closing line. Those may follow other text directly, and may come in pieces.
type Scanner struct {
	out      io.Writer
	mark     []byte
	held     []byte
	found    bool
	reported usage.Sample
	tries    tries
	onReport func(usage.Sample)
	onFound  func(Closing)
}

// NewScanner looks for the lines that have token. It calls report with what the step has
// used so far, and found once all that came before the closing line has been written to out.
func NewScanner(out io.Writer, token string, report func(usage.Sample), found func(Closing)) *Scanner {
	return &Scanner{out: out, mark: markOf(token), reported: usage.Unmeasured(), onReport: report, onFound: found}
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
			text = s.take(text)
			continue
		}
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
		next := bytes.IndexByte(text[at:], closingMark)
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
	line, _, whole := bytes.Cut(rest[:min(len(rest), longestLine)], []byte("\n"))
	if !whole {
		return len(line) < longestLine
	}
	_, _, closes := parseClosing(string(line))
	return closes || bytes.HasPrefix(line, []byte(reportWord)) || bytes.HasPrefix(line, []byte(tryWord))
}

const reportWord = "used "

// take acts on the line that text begins with, or holds it until it is whole.
func (s *Scanner) take(text []byte) (rest []byte) {
	marked, rest, whole := bytes.Cut(text, []byte("\n"))
	if !whole {
		s.held = bytes.Clone(text)
		return nil
	}
	line := string(marked[len(s.mark):])
	if figures, isReport := strings.CutPrefix(line, reportWord); isReport {
		s.onReport(s.read(figures))
		return rest
	}
	if try, isTry := strings.CutPrefix(line, tryWord); isTry {
		s.tries.end(try, s.reported)
		return rest
	}
	closing, figures, _ := parseClosing(line)
	s.found = true
	if figures != "" {
		closing.Used = new(s.read(figures))
	}
	s.onFound(closing)
	return nil
}

// read keeps the highest figures of earlier reports, which the launcher loses between tries, and where /dev/shm is full or missing.
func (s *Scanner) read(figures string) usage.Sample {
	sample := s.tries.sample(parseNotes(figures))
	sample.Memory, sample.Workspace = max(sample.Memory, s.reported.Memory), max(sample.Workspace, s.reported.Workspace)
	s.reported = sample
	return sample
}

// parseClosing reads "exit=CODE NAME=VALUE ..." or "exit=stopped".
func parseClosing(line string) (closing Closing, figures string, ok bool) {
	line, closes := strings.CutPrefix(line, "exit=")
	if !closes || line == "stopped" {
		return Closing{Stopped: closes}, "", closes
	}
	line, cache := cutFilesystem(line)
	code, figures, _ := strings.Cut(line, " ")
	exitCode, err := strconv.Atoi(code)
	return Closing{ExitCode: exitCode, Cache: cache}, figures, err == nil
}
