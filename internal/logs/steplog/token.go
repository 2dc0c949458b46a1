package steplog

import (
	"bytes"
	"encoding/base64"
	"iter"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// LostToken is a secret that can be recognised but is not known: an OAuth token
// that has been renewed, and of which only a fingerprint was kept.
type LostToken struct {
	// Like is a token from the same issuer. The lost one is taken to be within a quarter of its length, and to be hexadecimal if Like is.
	Like string
	// Is tests a guess. It must be safe for concurrent use.
	Is func(guess []byte) bool
}

const (
	// minToken is the length below which a text does not look like a token, and most words would have to be tested.
	minToken = 24
	// maxGuesses bounds the work for one run of a token's characters. A run that needs more is masked whole.
	maxGuesses = 4096
)

// CanBeFound reports whether Like has the form of a bearer token (RFC 6750), on which the search relies.
func (t LostToken) CanBeFound() bool {
	return len(t.Like) >= minToken && !strings.ContainsFunc(t.Like, func(r rune) bool { return r > unicode.MaxASCII || !inToken(byte(r)) })
}

func inToken(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-._~+/=", c) >= 0
}

func inHex(c byte) bool { return 'a' <= c && c <= 'f' || '0' <= c && c <= '9' }

// tokenFinder finds a LostToken in a word: text that holds only the characters of a token, of its escapes in a URL and of wrapped base64.
type tokenFinder struct {
	is         func([]byte) bool
	inAlphabet func(byte) bool
	// lengths begins with the likeliest.
	lengths        []int
	minLen, maxLen int
}

func newTokenFinder(t LostToken) *tokenFinder {
	usual := len(t.Like)
	f := &tokenFinder{is: t.Is, inAlphabet: inToken, lengths: []int{usual}, minLen: usual - usual/4, maxLen: usual + usual/4}
	if !slices.ContainsFunc([]byte(t.Like), func(c byte) bool { return !inHex(c) }) {
		f.inAlphabet = inHex
	}
	for off := 1; off <= usual/4; off++ {
		f.lengths = append(f.lengths, usual-off, usual+off)
	}
	return f
}

// find gives the parts of a word to mask: the token where it stands as it is, and the whole word where it is encoded.
func (f *tokenFinder) find(word []byte) []span {
	if len(word) < f.minLen {
		return nil
	}
	for decoded := range decodings(word) {
		if len(f.findPlain(decoded)) > 0 {
			return []span{{0, len(word)}}
		}
	}
	return f.findPlain(word)
}

func (f *tokenFinder) findPlain(text []byte) (found []span) {
	for run := range runs(text, f.inAlphabet) {
		guesses := maxGuesses
		found = append(found, f.search(text, run, &guesses)...)
	}
	return found
}

func (f *tokenFinder) search(text []byte, run span, guesses *int) []span {
	if run.end-run.start < f.minLen {
		return nil
	}
	for _, length := range f.lengths {
		for start := run.start; start+length <= run.end; start++ {
			if *guesses <= 0 {
				return []span{run}
			}
			*guesses -= 1 + length/256 // a long guess costs more
			if f.is(text[start : start+length]) {
				token := span{start, start + length}
				return slices.Concat(f.search(text, span{run.start, token.start}, guesses), []span{token}, f.search(text, span{token.end, run.end}, guesses))
			}
		}
	}
	return nil
}

// decodings gives what a word may stand for in a URL, and in base64 that begins anywhere in it.
func decodings(word []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if bytes.IndexByte(word, '%') >= 0 && !yield(unescape(word)) {
			return
		}
		joined := []byte(strings.NewReplacer("\r", "", "\n", "", "-", "+", "_", "/").Replace(string(word)))
		for run := range runs(joined, func(c byte) bool { return inBase64(c) && c != '=' }) {
			for start := run.start; start < min(run.start+4, run.end); start++ {
				// A last character that stands alone is an error, which comes with all that is before it.
				decoded, _ := base64.RawStdEncoding.AppendDecode(nil, joined[start:run.end])
				if !yield(decoded) {
					return
				}
			}
		}
	}
}

// unescape leaves a percent sign alone that begins no escape.
func unescape(word []byte) (text []byte) {
	for i := 0; i < len(word); i++ {
		if word[i] == '%' && i+2 < len(word) {
			if c, err := url.PathUnescape(string(word[i : i+3])); err == nil {
				text, i = append(text, c...), i+2
				continue
			}
		}
		text = append(text, word[i])
	}
	return text
}

// runs gives the longest parts of a text in which belongs is true of every byte.
func runs(text []byte, belongs func(byte) bool) iter.Seq[span] {
	return func(yield func(span) bool) {
		for start := 0; start < len(text); {
			end := start
			for end < len(text) && belongs(text[end]) {
				end++
			}
			if end > start && !yield(span{start, end}) {
				return
			}
			start = end + 1
		}
	}
}

// wordStream cuts text that comes in parts into words, and gives each to a tokenFinder, if it has one.
type wordStream struct {
	finder *tokenFinder
	wraps  unwrapper
	// open is the length of the word that the text so far ends with.
	open int
}

// scan takes the last n bytes of text, which has the whole of the open word. It gives the parts of text to mask.
func (w *wordStream) scan(text []byte, n int) (found []span) {
	if w.finder == nil {
		return nil
	}
	for i := len(text) - n; i < len(text); i++ {
		c := text[i]
		isWrap := w.wraps.feed(c)
		if isWrap || inToken(c) || c == '%' {
			w.open++
		} else {
			found = append(found, w.end(text[:i])...)
		}
	}
	w.wraps.keep(0)
	// A word is searched in pieces that overlap by more than the token takes in any encoding.
	if overlap := 4 * w.finder.maxLen; w.open > maxPiece+overlap {
		found = append(found, w.end(text)...)
		w.open = overlap
	}
	return found
}

// end closes the word that text ends with.
func (w *wordStream) end(text []byte) []span {
	if w.open == 0 {
		return nil
	}
	start := len(text) - w.open
	w.open = 0
	found := w.finder.find(text[start:])
	for i := range found {
		found[i] = span{found[i].start + start, found[i].end + start}
	}
	return found
}
