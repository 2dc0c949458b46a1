package quantity

import (
	"regexp"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"
)

var unitInWords = regexp.MustCompile(`(?:(w)eek|(d)ay|(h)(?:ou)?r|(m)in(?:ute)?|(s)ec(?:ond)?)s?`)

// ParseDuration reads a length of time with its units, such as 90s, 1h30m, 1d or "10 Minutes".
// It reports false for any other text, and for a negative time.
func ParseDuration(text string) (time.Duration, bool) {
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	length, err := str2duration.ParseDuration(unitInWords.ReplaceAllString(text, "$1$2$3$4$5"))
	return length, err == nil && length >= 0
}

// ParseSeconds is ParseDuration where a bare number is seconds.
func ParseSeconds(text string) (time.Duration, bool) {
	if n, err := read(text); err == nil && n.unit == "" {
		text += "s"
	}
	return ParseDuration(text)
}
