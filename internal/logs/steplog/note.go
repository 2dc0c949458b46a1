package steplog

import (
	"regexp"
	"strings"
)

const (
	notePrefix = "[runner] "
	// Drone's page ignores the codes for faint and for bright black. It shows the 256 colours, and this grey can be read on white too.
	dim   = "\x1b[38;5;245m"
	red   = "\x1b[31m"
	reset = "\x1b[0m"
)

// Noted gives a text of the runner's as dim lines, each with its newline.
func Noted(text string) string { return painted(dim, text) }

func alerted(text string) string {
	cause, cure, _ := strings.Cut(text, "\n")
	if cure == "" {
		return painted(red, cause)
	}
	return painted(red, cause) + Noted(cure)
}

// painted gives an indented line no prefix, so that YAML can be pasted as it stands.
// Each line has its own codes, since Drone's page reads a live line by itself.
func painted(colour, text string) string {
	var lines strings.Builder
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		if !strings.HasPrefix(line, "  ") {
			line = notePrefix + line
		}
		lines.WriteString(colour + line + reset + "\n")
	}
	return lines.String()
}

var noteLine = regexp.MustCompile(`^\x1b\[(?:38;5;245m(  .*)|(?:38;5;245|31)m(\[runner\] .*))\x1b\[0m(\n?)$`)

// Plain gives a line of the runner's without its colour, and any other line as it is.
func Plain(line string) (plain string, isNote bool) {
	if !strings.HasPrefix(line, "\x1b") {
		return line, false
	}
	if match := noteLine.FindStringSubmatch(line); match != nil {
		return strings.Join(match[1:], ""), true
	}
	return line, false
}

// IsIndented reports whether a line that Plain has given continues a note: a table's row, or YAML.
func IsIndented(note string) bool { return !strings.HasPrefix(note, notePrefix) }
