package text

import (
	"math"
	"strings"
)

// Bar draws a bar of so many cells, in brackets, which the figure full fills. It has a part
// for each of the ASCII marks. Ends says where each ends, measured from the start of the bar.
func Bar(width int, full float64, marks string, ends ...float64) string {
	var cells string
	for i, end := range ends {
		if end > 0 && full > 0 {
			upTo := int(math.Round(float64(width) * min(end/full, 1)))
			cells += strings.Repeat(marks[i:i+1], max(upTo-len(cells), 0))
		}
	}
	return "[" + cells + strings.Repeat(" ", width-len(cells)) + "]"
}
