// Package text lays out tables and bars for a terminal, and makes a pipeline's names safe
// to show in them. It touches nothing outside its arguments.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/rivo/uniseg"
)

const (
	maxLabelWidth = 40
	// Combining marks have no width, so the width alone bounds nothing.
	maxLabelBytes = 160
	// The joiner holds emoji together, and is the only invisible rune kept.
	joiner = '\u200d'
)

// Label returns a name as one short line that cannot steer a terminal. A long
// name loses its middle, since steps often differ only at the end.
func Label(name string) string {
	var clusters []string
	for g := uniseg.NewGraphemes(name); g.Next(); {
		clusters = append(clusters, Escape(g.Str()))
	}
	if fitting(clusters, 1) == len(clusters) {
		return strings.Join(clusters, "")
	}
	head := strings.Join(clusters[:fitting(clusters, 2)], "")
	tail := len(clusters)
	for tail > 0 && fitting(clusters[tail-1:], 3) == len(clusters)-tail+1 {
		tail--
	}
	return head + "..." + strings.Join(clusters[tail:], "")
}

// fitting counts the leading clusters that fit in a label's room ÷ divisor.
func fitting(clusters []string, divisor int) int {
	width, length := 0, 0
	for i, c := range clusters {
		width, length = width+Width(c), length+len(c)
		if width > maxLabelWidth/divisor || length > maxLabelBytes/divisor {
			return i
		}
	}
	return len(clusters)
}

// Escape spells out the characters that would not show as themselves.
func Escape(text string) string {
	return escape(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

// EscapeJSON is Escape for one line of JSON, whose values it leaves as they are.
func EscapeJSON(line string) string {
	return escape(line, func(r rune) (spelled string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			spelled += fmt.Sprintf(`\u%04x`, unit)
		}
		return spelled
	})
}

func escape(text string, spell func(rune) string) string {
	if isPlain(text) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || r == joiner {
			b.WriteRune(r)
		} else {
			b.WriteString(spell(r))
		}
	}
	return b.String()
}

// isPlain reports whether the text is all printable ASCII.
func isPlain(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// Width gives the columns that a text takes on a terminal.
func Width(text string) int {
	if isPlain(text) {
		return len(text)
	}
	return uniseg.StringWidth(text)
}

// Quote returns a name's Label in quotation marks, for use in a sentence.
func Quote(name string) string { return `"` + Label(name) + `"` }
