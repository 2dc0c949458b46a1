package text

import (
	"strings"
	"testing"
)

func TestALabelIsOneShortPlainLine(t *testing.T) {
	for name, want := range map[string]string{
		"build":                            "build",
		"a\r\nb\tc":                        `a\r\nb\tc`,
		"\x1b[2Jx\u009b":                   `\x1b[2Jx\u009b`,
		"a\u202eb\u2028":                   `a\u202eb\u2028`,
		"bad\xff":                          "bad\ufffd",
		"🚀 出荷 👩\u200d💻":                    "🚀 出荷 👩\u200d💻",
		strings.Repeat("x", 9999) + "-end": strings.Repeat("x", 20) + "..." + strings.Repeat("x", 9) + "-end",
		"a" + strings.Repeat("\u0301", 99): "...",
	} {
		if got := Label(name); got != want {
			t.Errorf("Label(%.50q) = %q; want %q", name, got, want)
		}
	}
}

func TestColumnsAlignByWidthOnATerminal(t *testing.T) {
	got := Table("> ", [][]string{{"🚀", "", "a"}, {"abcd", "", "b"}, {"出荷", "", ""}})
	if want := "> 🚀    a\n> abcd  b\n> 出荷\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
