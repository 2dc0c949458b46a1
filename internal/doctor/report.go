package doctor

import (
	"fmt"
	"io"
	"strings"
)

// verdict is the first word of a finding.
type verdict string

const (
	ok verdict = "ok"
	// warning is for what costs something, and lets builds run.
	warning   verdict = "warning"
	fault     verdict = "error"
	unchecked verdict = "skipped"
)

const verdictWidth = 9

type report struct {
	out      io.Writer
	verdicts []verdict
}

// add prints a finding. Its further lines, such as the cure, are indented.
func (r *report) add(v verdict, subject string, lines ...string) {
	r.verdicts = append(r.verdicts, v)
	text := strings.ReplaceAll(strings.TrimSpace(strings.Join(lines, "\n")), "\n", "\n"+strings.Repeat(" ", verdictWidth))
	r.printf("%-*s%s: %s\n", verdictWidth, v, subject, text)
}

func (r *report) conclude() (passed bool) {
	counts := map[verdict]int{}
	for _, v := range r.verdicts {
		counts[v]++
	}
	r.printf("\n%s, %s, %d skipped\n", plural(counts[fault], "error"), plural(counts[warning], "warning"), counts[unchecked])
	return counts[fault] == 0
}

func (r *report) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(r.out, format, args...) // the exit code still tells
}

func plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
