package text

import "strings"

// Table aligns rows to the left, and leaves out columns that are empty. Every line starts with indent and ends with a newline.
func Table(indent string, rows [][]string) string {
	widths := columnWidths(rows)
	var layout strings.Builder
	for _, width := range widths {
		layout.WriteString("<")
		if width > 0 {
			layout.WriteString("  ")
		}
	}
	var b strings.Builder
	for _, row := range rows {
		b.WriteString(indent + alignRow(layout.String(), widths, row) + "\n")
	}
	return b.String()
}

// Align gives a line for each row. The layout has a < for each column that is aligned to the left,
// a > for each that is aligned to the right, and the spaces between them.
func Align(layout string, rows [][]string) []string {
	widths, lines := columnWidths(rows), make([]string, len(rows))
	for i, row := range rows {
		lines[i] = alignRow(layout, widths, row)
	}
	return lines
}

func columnWidths(rows [][]string) (widths []int) {
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], Width(cell))
		}
	}
	return widths
}

func alignRow(layout string, widths []int, row []string) string {
	var b strings.Builder
	column := 0
	for _, mark := range layout {
		if mark == ' ' || column == len(row) {
			b.WriteByte(' ')
			continue
		}
		cell := row[column]
		padding := strings.Repeat(" ", widths[column]-Width(cell))
		if mark == '>' {
			b.WriteString(padding + cell)
		} else {
			b.WriteString(cell + padding)
		}
		column++
	}
	return strings.TrimRight(b.String(), " ")
}
