package yamldoc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Place is where a pipeline, a step, a volume or a policy stands in its file. It
// lives as long as a stage does, and so keeps nothing of the parsed document alive.
type Place struct {
	File    string
	Line    int
	subject string
	keys    []keyLine
}

type keyLine struct {
	name  string
	line  int
	inner []keyLine
}

// maxKeys bounds the keys whose lines one Place keeps.
const maxKeys = 1000

// Place remembers the lines of the node's keys, for problems that are found after decoding.
func (n Node) Place() Place {
	place, room := Place{File: n.doc.file, Line: n.line, subject: n.subject}, maxKeys
	if n.IsMapping() {
		place.keys = n.keyLines(&room)
	}
	return place
}

// keyLines takes a mapping's own keys before those inside their values.
func (n Node) keyLines(room *int) (keys []keyLine) {
	var values []*yaml.Node
	n.walk(func(k, v *yaml.Node, _ bool) {
		if *room > 0 {
			*room--
			keys, values = append(keys, keyLine{name: k.Value, line: n.doc.line(k)}), append(values, resolve(v))
		}
	})
	for i, value := range values {
		if value.Kind == yaml.MappingNode && *room > 0 {
			keys[i].inner = Node{doc: n.doc, value: value}.keyLines(room)
		}
	}
	return keys
}

// Equal reports whether both places are the same line of the same file.
func (p Place) Equal(q Place) bool { return p.File == q.File && p.Line == q.Line }

// Problem makes an error at the line of a key, such as "metadata.namespace" or
// "resources.limits", or as near to it as the file goes. The text of a step's
// problem is prefixed with `step "name": `.
func (p Place) Problem(key, format string, args ...any) Problem {
	line, _ := findLine(p.keys, key)
	return Problem{p.File, cmp.Or(line, p.Line), prefix(p.subject) + fmt.Sprintf(format, args...)}
}

// findLine prefers the last of a repeated key. A key may itself hold dots.
func findLine(keys []keyLine, path string) (line int, exact bool) {
	first, rest, _ := strings.Cut(path, ".")
	for _, key := range slices.Backward(keys) {
		switch key.name {
		case path:
			return key.line, true
		case first:
			inner, exact := findLine(key.inner, rest)
			if exact {
				return inner, true
			}
			line = cmp.Or(line, inner, key.line)
		}
	}
	return line, false
}
