package yamldoc

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// YAML reads a leading ! as a tag, and Drone has no tags of its own. So "! grep FIXME notes"
// and the password "!abc" would lose their first word, with no error.

var standardTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!binary", "!!timestamp", "!!merge"}

// unclearTag marks a scalar whose ! cannot be put back, for Text to refuse.
const unclearTag = "!unclear"

// leadingTag finds a tag and the blanks after it. An anchor may come first.
var leadingTag = regexp.MustCompile(`^(?:&\S+\s+)?(![!-~]*)([ \t]*)`)

// restoreTags puts what YAML took for a tag back into each scalar below n. The library keeps
// no trace of a bare !, so this looks at the source.
func restoreTags(n *yaml.Node, source *cursor) {
	for _, child := range n.Content {
		restoreTags(child, source)
	}
	if n.Kind != yaml.ScalarNode || n.Style&yaml.TaggedStyle != 0 && slices.Contains(standardTags, n.Tag) {
		return
	}
	found := leadingTag.FindStringSubmatch(source.from(n.Line, n.Column))
	if found == nil {
		return
	}
	tag, blanks := found[1], found[2]
	if blanks == "" && n.Value != "" {
		blanks = " " // the text goes on in the next line
	}
	switch {
	// Some programs write a ! before quotes to mean "text". In [a, !, b] the tag has swallowed a comma.
	case n.Style&^yaml.TaggedStyle != 0, strings.HasSuffix(tag, ",") && n.Value != "":
		n.Tag = unclearTag
	case n.Value == "":
		n.Tag, n.Value = "!!str", tag
	default:
		n.Tag, n.Value = "!!str", tag+blanks+n.Value
	}
	n.Style |= yaml.TaggedStyle
}

// cursor moves forward through a text by the library's lines and columns.
type cursor struct {
	rest         string
	line, column int
}

func (c *cursor) from(line, column int) string {
	for c.rest != "" && (c.line < line || c.line == line && c.column < column) {
		r, size := utf8.DecodeRuneInString(c.rest)
		c.rest = c.rest[size:]
		c.column++
		if strings.ContainsRune("\n\u0085\u2028\u2029", r) {
			c.line, c.column = c.line+1, 1
		}
	}
	return c.rest
}
