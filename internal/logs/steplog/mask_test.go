package steplog

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestSecretsAreHiddenHoweverTheTextIsCut(t *testing.T) {
	for name, c := range map[string]struct {
		secrets    []string
		text, want string
	}{
		"none":                      {nil, "plain", "plain"},
		"twice":                     {[]string{"token"}, "a token, tokentoken", "a ******, ************"},
		"overlapping":               {[]string{"abcd", "cdef"}, "<abcdef>", "<******>"},
		"overlapping itself":        {[]string{"aba"}, "<ababa>", "<******>"},
		"one inside another":        {[]string{"bc", "abcd"}, "abcd abc", "****** a******"},
		"a start that leads astray": {[]string{"aab"}, "aaab aa", "a****** aa"},
		"white space around":        {[]string{" token\n"}, "token\nnext", "******\nnext"},
		"each line":                 {[]string{"first\r\n  second\n"}, "second first", "****** ******"},
		"short lines together":      {[]string{"a\nb\nc"}, "a\nb\nc a\nb", "******\n******\n****** a\nb"},
		"a lone brace":              {[]string{"{\n \"k\": 1\n}"}, "{\n}", "{\n}"},
		"too short":                 {[]string{"", "x", " \n "}, "x \n x", "x \n x"},
		"the mask is no secret":     {[]string{"**", "key"}, "key", "******"},
	} {
		t.Run(name, func(t *testing.T) {
			same(t, NewMasker(c.secrets).Hide(c.text), c.want)
			for size := 1; size <= len(c.text); size++ {
				same(t, run(c.text, size, c.secrets...).text(), c.want+"\n")
			}
		})
	}
}

// hideSlowly tries every secret at every place.
func hideSlowly(text string, secrets []string) string {
	var out strings.Builder
	coveredTo := 0
	for i := range len(text) {
		end := coveredTo
		for _, secret := range secrets {
			if strings.HasPrefix(text[i:], secret) {
				end = max(end, i+len(secret))
			}
		}
		if i >= end {
			out.WriteByte(text[i])
		} else if i >= coveredTo {
			out.WriteString("******")
		}
		coveredTo = end
	}
	return out.String()
}

func TestMaskingAgreesWithASearchAtEveryPlace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string, length int) string {
		b := make([]byte, length)
		for i := range b {
			b[i] = letters[random.IntN(len(letters))]
		}
		return string(b)
	}
	for range 5000 {
		secrets := []string{word("ab", 2+random.IntN(3)), word("abc", 2+random.IntN(6)), word("ab", 6)}
		text := word("aaabbbc\n", 60) + "\n"
		if got, want := run(text, 1+random.IntN(12), secrets...).text(), hideSlowly(text, secrets); got != want {
			t.Fatalf("with %q, %q became %q, want %q", secrets, text, got, want)
		}
	}
}
