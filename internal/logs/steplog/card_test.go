package steplog

import (
	"encoding/base64"
	"strings"
	"testing"
)

func encode(json string) string { return base64.StdEncoding.EncodeToString([]byte(json)) }

func printed(json string) string { return "\x1b]1338;" + encode(json) + "\x1b]0m" }

func TestACardIsTakenOutOfTheLog(t *testing.T) {
	const card = `{"schema": "s", "data": {"n": 1.50}}`
	wrapped := "\x1b]1338;" + encode(card)[:20] + "\n" + encode(card)[20:] + "\n\x1b]0m"
	for name, c := range map[string]struct{ output, log string }{
		"on its own line":       {"a\n" + printed(card) + "\n\nb\n", "a\n\nb\n"},
		"with a Windows ending": {printed(card) + "\r\nb\n", "b\n"},
		"with no ending":        {printed(card) + "b\n", "b\n"},
		"after text":            {"a" + printed(card) + "\nb\n", "a\nb\n"},
		"wrapped":               {wrapped + "\n", ""},
		"after a false start":   {"\x1b]13" + printed(card) + "\n", "\x1b]13\n"},
	} {
		t.Run(name, func(t *testing.T) {
			for size := 1; size <= len(c.output); size++ {
				r := run(c.output, size)
				same(t, r.text(), c.log)
				same(t, strings.Join(r.cards, "|"), card)
			}
		})
	}
}

func TestWhatOnlyLooksLikeACardStaysInTheLogMasked(t *testing.T) {
	for _, output := range []string{
		"\x1b[31msecret\x1b[0m\x1b\x1b\n", "\x1b]0;title\a\n", "\x1b]1338;secret\nand so on\n", "\x1b]1338;secret\n", "\x1b]1338;abc\x1b]0x\n",
	} {
		for _, size := range []int{1, 100} {
			r := run(output, size, "secret")
			same(t, r.text()+strings.Join(r.cards, ""), strings.ReplaceAll(output, "secret", "******"))
		}
	}
}

func TestACardIsMaskedAndStaysJSON(t *testing.T) {
	card := `{"a": "x p\"w\u003c y", "pin": 123456, "line\\": "one\ntwo"}`
	r := run(printed(card), 7, `p"w<`, "123456", "one\ntwo")
	same(t, strings.Join(r.cards, "|"), `{"a": "x ****** y", "pin": "******", "line\\": "******\n******"}`)
}

func TestABadCardIsLeftOutWithItsReason(t *testing.T) {
	for reason, card := range map[string]string{
		"not JSON":         "{",
		"larger than 2MiB": `"` + strings.Repeat("x", maxCard) + `"`,
		"a secret":         `{"data": {"k": "v"}}`,
	} {
		r := run(printed(card)+"\nnext\n", 4096, `{"k": "v"}`)
		if len(r.cards) > 0 || len(r.lines) != 2 || !strings.Contains(r.lines[0], reason) || r.lines[1] != "next\n" {
			t.Errorf("%s: there are %d cards, and the log is %.200q", reason, len(r.cards), r.text())
		}
	}
}

func TestOnlyAFewLargeCardsAreReadAtOnce(t *testing.T) {
	card := printed(`"` + strings.Repeat("x", smallCard) + `"`)
	var unfinished []*Writer
	for range cap(largeCardSlots) {
		w, _ := open()
		write(w, strings.TrimSuffix(card, cardClosing))
		unfinished = append(unfinished, w)
	}
	if r := run(card, 1000); len(r.cards) > 0 || !strings.Contains(r.text(), "too many such cards") {
		t.Errorf("got %d cards and %.200q", len(r.cards), r.text())
	}
	for _, w := range unfinished {
		w.Close()
	}
	if r := run(card, 1000); len(r.cards) != 1 {
		t.Errorf("with room again, got %.200q", r.text())
	}
}
