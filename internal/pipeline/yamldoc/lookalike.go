package yamldoc

import (
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/runenames"
)

// Text that is copied from a web page, a chat or a word processor has characters that cannot be
// seen, or that look like YAML's own. They are named and not mended, as the Drone server would not mend them.

const (
	zeroWidth   = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
	dashes      = "‐‑–—−"
	wideColon   = "："
	curlyQuotes = "“”„‘’"
)

// plainRune returns what a character looks like, or -1 if it cannot be seen.
func plainRune(r rune) rune {
	switch {
	case r <= unicode.MaxASCII:
	case unicode.Is(unicode.Zs, r):
		return ' '
	case strings.ContainsRune(zeroWidth, r):
		return -1
	case strings.ContainsRune(dashes, r):
		return '-'
	case strings.ContainsRune(wideColon, r):
		return ':'
	}
	return r
}

func isInvisible(r rune) bool { return r != ' ' && (plainRune(r) == ' ' || plainRune(r) < 0) }

// Resembles reports whether a text differs from a word, but only in letter case or in what cannot be seen.
func Resembles(text, word string) bool {
	return text != word && strings.EqualFold(strings.TrimSpace(strings.Map(plainRune, text)), word)
}

// nameFirst names the first character of a kind, as in "U+00A0 (no-break space)", or gives "" if there is none.
func nameFirst(text string, kind func(rune) bool) string {
	for _, r := range text {
		if kind(r) {
			return fmt.Sprintf("%U (%s)", r, strings.ToLower(runenames.Name(r)))
		}
	}
	return ""
}

// noteLookalike warns of a value without quotes that is not what it seems.
func (n Node) noteLookalike() {
	if n.value.Style != 0 {
		return
	}
	name := nameFirst(n.value.Value, isInvisible)
	if strings.IndexAny(n.value.Value, curlyQuotes) == 0 {
		name = nameFirst(n.value.Value, func(rune) bool { return true })
	}
	if name != "" {
		n.Notef("has the character %s, which is part of the value; type the value again, or put it in straight quotes if that is meant", name)
	}
}

// lineOpening matches what gives a line its place in the document: its indentation, dashes, key and colon.
var lineOpening = func() *regexp.Regexp {
	const blank = `[\p{Zs}` + zeroWidth + `]`
	return regexp.MustCompile(`^(?:[-` + dashes + `]?` + blank + `)*(?:[\w./<-]+` + blank + `*[:` + wideColon + `]` + blank + `*)?`)
}()

func plainOpening(line string) string {
	opening := lineOpening.FindString(line)
	return strings.Map(plainRune, opening) + line[len(opening):]
}

// findLookalike finds the first line at which such a character changes the document's structure.
// In a block of text it changes none. YAML's own error is often at a later line, and blames the indentation.
func (p *Parser) findLookalike(t Text) *Problem {
	isOdd := func(r rune) bool { return plainRune(r) != r }
	if p.searched+len(t.Body) > maxSearchBytes || !strings.ContainsFunc(t.Body, isOdd) {
		return nil
	}
	p.searched += len(t.Body)
	written := strings.Split(t.Body, "\n")
	plain := make([]string, len(written))
	for i, line := range written {
		plain[i] = plainOpening(line)
	}
	// plainFrom reads the document with the openings from that line on made plain.
	plainFrom := func(i int) (string, error) { return outline(strings.Join(slices.Concat(written[:i], plain[i:]), "\n")) }
	meant, plainErr := plainFrom(0)
	got, err := plainFrom(len(written))
	if got == meant || err == nil && plainErr != nil {
		return nil
	}
	i := sort.Search(len(written), func(i int) bool {
		got, _ := plainFrom(i + 1)
		return got != meant
	})
	return &Problem{t.File, t.Line + i, fmt.Sprintf("the line has the character %s, which YAML does not read as what it looks like; type the line again",
		nameFirst(written[i], isOdd))}
}

// outline returns a document's structure and keys without its values, or else the words of its fault.
func outline(body string) (string, error) {
	root, err := parseYAML(body)
	if err != nil {
		return err.Error(), err
	}
	var text strings.Builder
	var add func(n *yaml.Node)
	add = func(n *yaml.Node) {
		fmt.Fprint(&text, n.Kind, len(n.Content), ";")
		for i, child := range n.Content {
			if n.Kind == yaml.MappingNode && i%2 == 0 {
				text.WriteString(child.Value)
			}
			add(child)
		}
	}
	add(root)
	return text.String(), nil
}
