package text

import (
	"encoding/json"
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

func TestALayoutSetsEachColumnsSideAndGap(t *testing.T) {
	got := strings.Join(Align(" <  > >", [][]string{{"出荷", "1", "22"}, {"a", "333", "4"}, {"b"}}), "\n")
	if want := " 出荷    1 22\n a     333  4\n b"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestABarKeepsItsWidth(t *testing.T) {
	for want, got := range map[string]string{
		"[##--    ]": Bar(8, 4, "#-!", 1, 2, 1),
		"[##!!!!!!]": Bar(8, 4, "#-!", 1, 1, 1e18),
		"[        ]": Bar(8, 0, "#-", -1, 0),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEscapedJSONHasTheSameValue(t *testing.T) {
	const name = "é\x7f\u009b\u202e\U000e0001"
	var got string
	line := EscapeJSON(`"` + name + `"`)
	if err := json.Unmarshal([]byte(line), &got); err != nil || got != name || line != Escape(line) {
		t.Errorf("%q gives %q, %v", line, got, err)
	}
}
