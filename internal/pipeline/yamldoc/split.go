// Package yamldoc reads the YAML of pipelines and policies the way Drone does
// (YAML 1.1 scalars, repeated keys, merges applied in the order written), and
// reports every fault at its line. It works on bytes alone.
package yamldoc

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// MaxSize is the largest file that is read, in bytes.
const MaxSize = 4 << 20

// maxDocuments keeps a file of nothing but separators cheap.
const maxDocuments = 2000

// Text is one document of a file, not yet parsed.
type Text struct {
	File string
	// Line is the line of the file on which Body starts.
	Line int
	Body string
}

// Split cuts a file into its documents, empty ones included. It first removes
// what editors add unseen: a byte-order mark, carriage returns, and blanks at
// the ends of lines.
//
// Like Drone, it cuts at every line that starts with three dashes, before any
// parsing. That also keeps a fault in one document out of the others.
func Split(file string, data []byte) ([]Text, error) {
	plain, err := plainText(file, data)
	if err != nil {
		return nil, err
	}
	var (
		texts []Text
		body  strings.Builder
	)
	start, number := 1, 0
	for line := range strings.Lines(plain) {
		number++
		line = strings.TrimRight(line, " \t\n")
		if strings.HasPrefix(line, "---") || line == "..." {
			if number > 1 {
				texts = append(texts, Text{file, start, body.String()})
			}
			body.Reset()
			start, line = number, afterSeparator(line)
		}
		if len(texts) == maxDocuments {
			return nil, Problem{file, number, fmt.Sprintf("the file has more than %d documents, which is the limit; remove some", maxDocuments)}
		}
		body.WriteString(line)
		body.WriteByte('\n')
	}
	return append(texts, Text{file, start, body.String()}), nil
}

func plainText(file string, data []byte) (string, error) {
	if len(data) > MaxSize {
		return "", Problem{File: file, Text: "the file is larger than 4 MiB, which is the limit; move long scripts into files of their own"}
	}
	decoded := text.Decode(data)
	// The Drone server splits a file into lines byte by byte, so it needs UTF-8.
	if !utf8.Valid(data) && utf8.Valid(decoded) {
		return "", Problem{file, 1, "the file is saved as UTF-16; save it as UTF-8"}
	}
	return strings.ReplaceAll(strings.ReplaceAll(string(decoded), "\r\n", "\n"), "\r", "\n"), nil
}

// afterSeparator keeps a document that is written as "--- {...}". Anything else
// on a separator's line is decoration.
func afterSeparator(line string) string {
	if strings.HasPrefix(line, "--- {") {
		return line[len("--- "):]
	}
	return ""
}

// IsBlank reports whether the document has only comments, directives and blank lines.
func (t Text) IsBlank() bool {
	for line := range strings.Lines(t.Body) {
		if rest := strings.TrimSpace(line); rest != "" && rest[0] != '#' && line[0] != '%' {
			return false
		}
	}
	return true
}

// ProblemAt makes a problem at the line that holds a byte of the body.
func (t Text) ProblemAt(offset int, message string) Problem {
	return Problem{t.File, t.Line + strings.Count(t.Body[:offset], "\n"), message}
}
