package steplog

import (
	"bytes"
	"cmp"
	"slices"
)

const mask = "******"

// Masker hides secrets in text. It is safe for concurrent use.
type Masker struct {
	secrets *automaton
	// token is nil unless the Masker was made With a LostToken.
	token *tokenFinder
}

// NewMasker masks each value and each of its lines, without the white space
// around them. It also masks their encoded forms, and the values inside JSON.
func NewMasker(secrets []string) *Masker { return &Masker{secrets: newAutomaton(patterns(secrets))} }

// With gives a Masker that also hides a token which CanBeFound: as it is, in a URL and in base64.
func (m *Masker) With(token LostToken) *Masker {
	return &Masker{secrets: m.secrets, token: newTokenFinder(token)}
}

func (m *Masker) stream(out func([]byte)) maskStream {
	return maskStream{secrets: m.secrets, words: wordStream{finder: m.token}, out: out}
}

// Hide returns text with a mask in place of each secret. Secrets that overlap
// share one mask, and a secret of several lines gets one on each.
func (m *Masker) Hide(text string) string {
	var out bytes.Buffer
	stream := m.stream(func(p []byte) { out.Write(p) })
	stream.write([]byte(text))
	stream.flush()
	return out.String()
}

// maskStream masks text that comes in parts. It holds back only what may yet
// prove to be the start of a secret.
type maskStream struct {
	secrets *automaton
	out     func([]byte)
	state   state
	wraps   unwrapper
	words   wordStream
	held    []byte
	// spans are the secrets in held, in order. The first starts below 0 if some of it has gone out.
	spans []span
	// masked tells that the first span's mask has gone out on this line.
	masked bool
}

type span struct{ start, end int }

func (s *maskStream) write(p []byte) {
	offset := len(s.held)
	s.held = append(s.held, p...)
	for i, c := range p {
		isWrap := s.wraps.feed(c)
		if isWrap {
			continue
		}
		s.state = s.secrets.next(s.state, c)
		if length := s.secrets.matched(s.state); length > 0 {
			s.cover(span{offset + i + 1 - s.wraps.width(length), offset + i + 1})
		}
	}
	s.coverAll(s.words.scan(s.held, len(p)))
	depth := s.secrets.depth(s.state)
	s.wraps.keep(depth)
	s.emit(len(s.held) - max(s.wraps.width(depth), s.words.open))
}

func (s *maskStream) flush() {
	s.coverAll(s.words.end(s.held))
	s.emit(len(s.held))
	s.state = start
}

// cover adds a span, and joins it with those that it overlaps.
func (s *maskStream) cover(found span) {
	n := len(s.spans)
	for ; n > 0 && s.spans[n-1].end > found.start; n-- {
		found.start = min(found.start, s.spans[n-1].start)
	}
	s.spans = append(s.spans[:n], found)
}

// coverAll is cover for spans that may end before those that are there.
func (s *maskStream) coverAll(found []span) {
	if len(found) == 0 {
		return
	}
	all := slices.SortedFunc(slices.Values(append(found, s.spans...)), func(a, b span) int { return cmp.Compare(a.end, b.end) })
	s.spans = s.spans[:0]
	for _, secret := range all {
		s.cover(secret)
	}
}

// emit passes on the first n held bytes.
func (s *maskStream) emit(n int) {
	if n == 0 {
		return
	}
	done, kept := 0, s.spans[:0]
	for _, secret := range s.spans {
		if secret.start < n {
			s.masked = s.masked && secret.start < 0
			from := max(secret.start, 0)
			s.out(s.held[done:from])
			done = min(secret.end, n)
			s.hide(s.held[from:done])
		}
		if secret.end > n {
			kept = append(kept, span{secret.start - n, secret.end - n})
		}
	}
	s.out(s.held[done:n])
	s.spans, s.held = kept, append(s.held[:0], s.held[n:]...)
}

// hide passes on a mask for each line of a secret's text.
func (s *maskStream) hide(text []byte) {
	for line := range bytes.Lines(text) {
		if !s.masked && line[0] != '\n' {
			s.out([]byte(mask))
			s.masked = true
		}
		if line[len(line)-1] == '\n' {
			s.out(line[len(line)-1:])
			s.masked = false
		}
	}
}
