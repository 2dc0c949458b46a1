package yamldoc

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Parser parses the documents of one file. Its zero value is ready for use.
type Parser struct {
	// used is shared by the documents, so that many small ones cannot each
	// expand to the limit.
	used extent
	// searched counts the bytes of the documents in which the line of a fault was searched for.
	searched int
}

// maxSearchBytes bounds the text that is parsed again and again to find the line of a fault.
const maxSearchBytes = 256 << 10

// Parse parses a document. An empty one gives a null node.
func (p *Parser) Parse(t Text) (Node, *Problem) {
	doc := &document{file: t.File, offset: t.Line - 2, report: new(Report)}
	if t.IsBlank() {
		return Node{doc: doc, line: t.Line}, nil
	}
	if t.Entries() > maxDocumentValues {
		return Node{}, &Problem{t.File, t.Line, "the document passes the limit of 250,000 values, where each comma and opening bracket counts as one; move data into files of its own"}
	}
	if fault := p.findLookalike(t); fault != nil {
		return Node{}, fault
	}
	root, err := parseYAML(t.Body)
	if err != nil {
		return Node{}, &Problem{t.File, t.Line - 1 + p.faultLine(t.Body, err), describeSyntaxError(err)}
	}
	m := measurer{used: p.used, anchors: map[*yaml.Node]extent{}}
	size := m.measure(root, 0)
	if m.culprit != nil {
		return Node{}, &Problem{t.File, doc.line(m.culprit), m.fault}
	}
	p.used = p.used.plus(size)
	if strings.Contains(t.Body, "!") {
		restoreTags(root, &cursor{rest: t.Body, line: 2, column: 1})
	}
	return Node{doc: doc, line: doc.line(root), value: resolve(root)}, nil
}

var errSecondDocument = errors.New("this starts another document; indent it, or put a line with --- before it")

// parseYAML puts a line before the text, as the library takes line 0 for "no line".
func parseYAML(body string) (*yaml.Node, error) {
	var doc, next yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader("\n" + body))
	if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
		return &yaml.Node{Kind: yaml.ScalarNode, Line: 2}, nil
	} else if err != nil {
		return nil, err
	}
	// Without this, whatever is indented less than the first line would be dropped unseen.
	if err := decoder.Decode(&next); err == nil {
		return nil, errSecondDocument
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return doc.Content[0], nil
}

var libraryPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// faultLine finds the first line by which the text fails as the whole does. The
// library's own figure is often the start of the enclosing block, or missing.
func (p *Parser) faultLine(body string, err error) int {
	if p.searched+len(body) > maxSearchBytes {
		return guessLine(body, err)
	}
	p.searched += len(body)
	var ends []int
	end := 0
	for line := range strings.Lines(body) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		_, got := parseYAML(body[:ends[i]])
		return got != nil && got.Error() == err.Error()
	})
}

var (
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)'`)
	unprintable   = regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\x{fffd}]`)
)

// guessLine is for a text too long to parse again and again.
func guessLine(body string, err error) int {
	if m := libraryPrefix.FindStringSubmatch(err.Error()); m != nil && m[1] != "" {
		line, _ := strconv.Atoi(m[1])
		return max(1, line-1)
	}
	offset := 0
	if m := unknownAnchor.FindStringSubmatch(err.Error()); m != nil {
		offset = max(0, strings.Index(body, "*"+m[1]))
	} else if at := unprintable.FindStringIndex(body); at != nil {
		offset = at[0]
	}
	return 1 + strings.Count(body[:offset], "\n")
}

func describeSyntaxError(err error) string {
	cause := libraryPrefix.ReplaceAllString(err.Error(), "")
	cure := `check the indentation, and quote a value that holds ": ", ends in a colon, or starts with a sign such as [, { or !`
	switch {
	case errors.Is(err, errSecondDocument):
		return cause
	case strings.Contains(cause, "unknown anchor"):
		// The library quotes the name, which may be a password that starts with a star.
		cause, cure = "an alias names no anchor", "define the anchor earlier in the same document, or quote a value that starts with *"
	case strings.Contains(cause, "tab character"), strings.Contains(cause, "cannot start any token"):
		cure = "indent with spaces, not tabs, and quote a value that starts with @, % or `"
	case strings.Contains(cause, "end of stream"):
		cure = "close the quotation mark"
	case strings.Contains(cause, "escape"):
		cure = "use single quotes around text with backslashes"
	case strings.Contains(cause, "UTF-8"), strings.Contains(cause, "control characters"), strings.Contains(cause, "Unicode"):
		cure = "save the file as plain UTF-8 text"
	}
	return fmt.Sprintf("this is not valid YAML (%s); %s", cause, cure)
}
