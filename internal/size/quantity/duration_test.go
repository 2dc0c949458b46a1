package quantity

import (
	"testing"
	"time"
)

func TestATimeIsReadAsPeopleTypeIt(t *testing.T) {
	for want, texts := range map[time.Duration][]string{
		0:                      {"0", "0s"},
		500 * time.Millisecond: {"0.5", "500ms"},
		90 * time.Second:       {"90", " 90 ", "90s", "1m30s", "1M 30S", "90 seconds", "1 min 30 secs", "1.5\u00a0minutes"},
		24 * time.Hour:         {"1d", "1 Day", "24hrs", "24 hours"},
		15 * 24 * time.Hour:    {"2w1d", "2 weeks 1 day"},
	} {
		for _, text := range texts {
			if got, ok := ParseSeconds(text); got != want || !ok {
				t.Errorf("ParseSeconds(%q) = %s, %t; want %s", text, got, ok, want)
			}
		}
	}
	for _, text := range []string{"", "soon", "-5m", "-5", "1 month", "1y", "1h30", "1:30", "1,5h", "99999999999999999d"} {
		if got, ok := ParseSeconds(text); ok {
			t.Errorf("ParseSeconds(%q) = %s", text, got)
		}
	}
	if got, ok := ParseDuration("90"); ok {
		t.Errorf("a bare number is read as %s", got)
	}
}
