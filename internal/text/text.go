// Package text lays out tables for a terminal, and makes a pipeline's names safe
// to show in them. It touches nothing outside its arguments.
package text

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

const (
	widestLabel = 40
	// Combining marks have no width, so the width alone bounds nothing.
	longestLabel = 160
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
		width, length = width+uniseg.StringWidth(c), length+len(c)
		if width > widestLabel/divisor || length > longestLabel/divisor {
			return i
		}
	}
	return len(clusters)
}

// Escape spells out the characters that would not show as themselves.
func Escape(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || r == joiner {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Quote returns a name's Label in quotation marks, for use in a sentence.
func Quote(name string) string { return `"` + Label(name) + `"` }

// Table aligns rows in columns by their width on a terminal. Every line starts
// with indent and ends with a newline.
func Table(indent string, rows [][]string) string {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	var b strings.Builder
	for _, row := range rows {
		b.WriteString(indent + line(row, widths) + "\n")
	}
	return b.String()
}

func line(row []string, widths []int) string {
	var b strings.Builder
	for i, cell := range row {
		if widths[i] > 0 {
			b.WriteString(cell + strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)+2))
		}
	}
	return strings.TrimRight(b.String(), " ")
}
