package script

import (
	"fmt"
	"slices"
	"strings"
)

// fromLegacy rewrites a line of the launchers up to 0.4.0 in the present format, and leaves any other as it is.
// A runner takes over the pods of those releases, so their lines are a stored format. testdata has samples.
func fromLegacy(line string) string {
	word, rest, _ := strings.Cut(line, " ")
	values := strings.Fields(rest)
	code, isClosing := strings.CutPrefix(word, "exit=")
	switch {
	case word == "exit=stopped":
		return "ended code=0 stopped=1"
	case isClosing:
		return "ended code=" + code + fromLegacyFields(values)
	case word == "used":
		return word + fromLegacyFields(values)
	case word == "tried" && len(values) == 4 && !strings.Contains(rest, "="):
		return fmt.Sprintf("tried number=%s code=%s timed_out=%s decision=%s", values[0], values[1], values[2], values[3])
	}
	return line
}

// fromLegacyFields tells a counter's two readings apart, which had one name, and splits the list in cache_fs.
func fromLegacyFields(pairs []string) string {
	var text strings.Builder
	for i, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		fs := strings.Split(value, ",")
		switch {
		case name == "cache_fs" && len(fs) == 5:
			fmt.Fprintf(&text, " fs_block_size=%s fs_blocks=%s fs_free_blocks=%s fs_files=%s fs_free_files=%s", fs[0], fs[1], fs[2], fs[3], fs[4])
		case name == "cache_fs": // the image has no stat
		case isLegacyCounter(name) && hasField(pairs[i+1:], name):
			text.WriteString(" " + startPrefix + pair)
		default:
			text.WriteString(" " + pair)
		}
	}
	return text.String()
}

func isLegacyCounter(name string) bool {
	return name == "uptime" || strings.HasSuffix(name, "_us") || strings.HasSuffix(name, "_ns")
}

func hasField(pairs []string, name string) bool {
	return slices.ContainsFunc(pairs, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
}
