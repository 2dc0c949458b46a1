package timeline

import (
	"fmt"
	"time"
)

// Format gives a length of time as people read it: 0.4s, 12s, 3m05s or 2h10m.
func Format(d time.Duration) string {
	seconds, minutes := int64(d.Round(time.Second)/time.Second), int64(d.Round(time.Minute)/time.Minute)
	switch tenths := d.Round(100 * time.Millisecond); {
	case tenths < 10*time.Second:
		return fmt.Sprintf("%.2gs", tenths.Seconds())
	case seconds < 60:
		return fmt.Sprintf("%ds", seconds)
	case seconds < 3600:
		return fmt.Sprintf("%dm%02ds", seconds/60, seconds%60)
	}
	return fmt.Sprintf("%dh%02dm", minutes/60, minutes%60)
}
