package text

import "testing"

func TestDecodeGivesUTF8WithNoByteOrderMark(t *testing.T) {
	for saved, want := range map[string]string{
		"":                    "",
		"é":                   "é",
		"\ufeff":              "",
		"\ufeffé\ufeff":       "é\ufeff",
		"\xff\xfe\xe9\x00":    "é",
		"\xfe\xff\x00\xe9":    "é",
		"\xff\xfe\xe9\x00k":   "é\ufffd",
		"Latin-1 stays: \xe9": "Latin-1 stays: \xe9",
	} {
		if got := string(Decode([]byte(saved))); got != want {
			t.Errorf("%q gives %q, want %q", saved, got, want)
		}
	}
}
