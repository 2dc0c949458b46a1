package steplog

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

const urlSafe = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

func drawToken(random *rand.Rand, alphabet string, length int) string {
	token := make([]byte, length)
	for i := range token {
		token[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(token)
}

// eachIssuer gives a token that is lost, and the one that has replaced it.
func eachIssuer(t *testing.T, test func(t *testing.T, lost, like string)) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, draw := range map[string]func(extra int) string{
		"hexadecimal": func(int) string { return drawToken(random, "0123456789abcdef", 64) },
		"a JWT": func(int) string {
			return "eyJ" + drawToken(random, urlSafe, 90) + "." + drawToken(random, urlSafe, 90) + "." + drawToken(random, urlSafe, 683)
		},
		"of varying length": func(extra int) string { return drawToken(random, urlSafe, 130+extra) + "==" },
	} {
		lost, like := draw(12), draw(0)
		t.Run(name, func(t *testing.T) { test(t, lost, like) })
	}
}

func runWithToken(output string, size int, lost, like string, secrets ...string) string {
	r := &record{}
	w := NewWriter(NewMasker(secrets).With(LostToken{Like: like, Is: func(guess []byte) bool { return string(guess) == lost }}), r)
	for ; len(output) > size; output = output[size:] {
		write(w, output[:size])
	}
	write(w, output)
	w.Close()
	return r.text()
}

func TestALostTokenIsMaskedAsAKnownOneIs(t *testing.T) {
	eachIssuer(t, func(t *testing.T, lost, like string) {
		output := strings.ReplaceAll("DRONE_NETRC_PASSWORD=@\nhttps://oauth2:@/x a@f, @@\nhunter2 @ hunter2\n"+
			"sha256:"+strings.Repeat("0123456789abcdef", 4)+"\n/go/pkg/mod/example.com/a/long/path/to/some/file_test.go:12\n100% at the end: @", "@", lost)
		for _, size := range []int{1, 7, 1 << 20} {
			same(t, runWithToken(output, size, lost, like, "hunter2", lost[10:14]), run(output, size, lost, "hunter2", lost[10:14]).text())
		}
	})
}

func TestALostTokenIsMaskedWhereItIsEncoded(t *testing.T) {
	eachIssuer(t, func(t *testing.T, lost, like string) {
		forms := []string{url.QueryEscape("100% " + lost)}
		for before := range 3 {
			netrc := []byte("machine git.example.com"[before:] + " login oauth2 password " + lost + "\n")
			encoded := base64.StdEncoding.EncodeToString(netrc)
			forms = append(forms, encoded, "x/"+encoded, base64.RawURLEncoding.EncodeToString(netrc), regexp.MustCompile(`.{76}`).ReplaceAllString(encoded, "$0\n"))
		}
		for _, form := range forms {
			got := runWithToken("before\n"+form+"\nafter\n", 5, lost, like)
			if !regexp.MustCompile(`^before\n(100%25\+)?(\*{6}\n)+after\n$`).MatchString(got) {
				t.Errorf("%q is shown as %q", form, got)
			}
		}
	})
}

func TestALostTokenInsideAnEndlessWordIsMaskedInBoundedWork(t *testing.T) {
	eachIssuer(t, func(t *testing.T, lost, like string) {
		guesses := 0
		masker := NewMasker(nil).With(LostToken{Like: like, Is: func(guess []byte) bool { guesses++; return string(guess) == lost }})
		for _, before := range []int{300, maxPiece - 20, maxPiece + 4*len(like), 2*maxPiece - 20} {
			r := &record{}
			w := NewWriter(masker, r)
			write(w, strings.Repeat("a", before)+lost+strings.Repeat("b", 2*maxPiece))
			if held := len(w.masks.held); held > 2*maxPiece {
				t.Errorf("%d bytes are held back", held)
			}
			w.Close()
			if text := r.text(); strings.Contains(text, lost[:16]) || strings.Contains(text, lost[len(lost)-16:]) {
				t.Errorf("after %d bytes some of the token is shown", before)
			}
		}
		if guesses > 50*maxGuesses {
			t.Errorf("it took %d guesses", guesses)
		}
	})
}

func TestOnlyWhatLooksLikeABearerTokenCanBeFound(t *testing.T) {
	for like, want := range map[string]bool{"": false, "hunter2": false, "a password of many plain words": false, fmt.Sprintf("%032d", 1): true, urlSafe + ".~+/=": true} {
		if got := (LostToken{Like: like}).CanBeFound(); got != want {
			t.Errorf("%q: %v", like, got)
		}
	}
}
