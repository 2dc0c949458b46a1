package steplog

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"regexp"
	"runtime"
	"strings"
	"sync"
)

// A step publishes a card by printing its JSON in base64, which may be wrapped, between two marks.
const (
	cardOpening = "\x1b]1338;"
	cardClosing = "\x1b]0m"
	escape      = '\x1b'
	largestCard = 2 << 20 // bytes of base64
	smallCard   = 64 << 10
)

// largeCards bounds the cards beyond smallCard that all steps are in the middle of.
// Those cannot wait on disk, as they are not masked yet.
var largeCards = make(chan struct{}, 8)

// cardStream takes the cards out of text that comes in parts. What opens as a
// card and goes on as something else stays in the text.
type cardStream struct {
	text    func([]byte)
	card    func(encoded []byte)
	problem func(string)
	// opened and closed count the bytes seen of each mark.
	opened, closed int
	encoded        []byte
	tooLarge       bool
	// release gives back the card's place in largeCards, if it has one.
	release func()
	// midLine tells that text precedes on this line. If none does, the end of a card's line is spare.
	midLine, spareEnd bool
}

func (s *cardStream) write(p []byte) {
	for len(p) > 0 {
		switch {
		case s.spareEnd && (p[0] == '\r' || p[0] == '\n'):
			s.spareEnd, p = p[0] == '\r', p[1:]
		case s.opened == 0 && p[0] != escape:
			plain, _, _ := bytes.Cut(p, []byte{escape})
			s.pass(plain)
			p = p[len(plain):]
		case s.take(p[0]):
			p = p[1:]
		default:
			s.flush()
		}
	}
}

func (s *cardStream) pass(text []byte) {
	if len(text) > 0 {
		s.midLine, s.spareEnd = text[len(text)-1] != '\n', false
		s.text(text)
	}
}

// take reports whether c carries a card on.
func (s *cardStream) take(c byte) bool {
	s.spareEnd = false
	switch {
	case s.opened < len(cardOpening):
		if c != cardOpening[s.opened] {
			return false
		}
		s.opened++
	case c == cardClosing[s.closed]:
		s.closed++
		if s.closed == len(cardClosing) {
			s.finish()
		}
	case s.closed > 0 || !inBase64(c):
		return false
	case s.tooLarge:
	case len(s.encoded) == largestCard:
		s.leaveOut("it is larger than 2MiB in base64. Put less data in it.")
	default:
		s.encoded = append(s.encoded, c)
		if len(s.encoded) == smallCard {
			s.takePlace()
		}
	}
	return true
}

func (s *cardStream) takePlace() {
	select {
	case largeCards <- struct{}{}:
		s.release = sync.OnceFunc(func() { <-largeCards })
		// The Writer of a step that is handed over is never closed.
		runtime.AddCleanup(s, func(release func()) { release() }, s.release)
	default:
		s.leaveOut("it has 64KiB or more in base64, and the runner is reading too many such cards. Put less data in it.")
	}
}

func (s *cardStream) leaveOut(why string) {
	s.reset()
	s.opened, s.tooLarge = len(cardOpening), true
	s.problem("a card was left out: " + why)
}

func inBase64(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("+/=\r\n", c) >= 0
}

func (s *cardStream) finish() {
	if !s.tooLarge {
		s.card(s.encoded)
	}
	s.reset()
	s.spareEnd = !s.midLine
}

// flush gives up on a card that has begun.
func (s *cardStream) flush() {
	if !s.tooLarge {
		s.pass([]byte(cardOpening[:s.opened]))
		s.pass(s.encoded)
	}
	s.pass([]byte(cardClosing[:s.closed]))
	s.reset()
}

func (s *cardStream) reset() {
	if s.release != nil {
		s.release()
	}
	s.opened, s.closed, s.encoded, s.tooLarge, s.release = 0, 0, nil, false, nil
}

var stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*`)

// decodeCard masks value by value, which finds escaped secrets and keeps the JSON valid.
func decodeCard(encoded []byte, m *Masker) ([]byte, error) {
	card, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil || !json.Valid(card) {
		return nil, errors.New("it is not JSON in base64. Check what the step writes to $DRONE_CARD_PATH")
	}
	card = stringOrNumber.ReplaceAllFunc(card, func(token []byte) []byte { return hideToken(token, m) })
	// A secret that is JSON itself can span several values.
	card = []byte(m.Hide(string(card)))
	if !json.Valid(card) {
		return nil, errors.New("a secret is part of its JSON. Put the secret in a string, or leave it out")
	}
	return card, nil
}

func hideToken(token []byte, m *Masker) []byte {
	var text string
	if json.Unmarshal(token, &text) != nil {
		text = string(token) // a number
	}
	hidden := m.Hide(text)
	if hidden == text {
		return token
	}
	quoted, _ := json.Marshal(hidden) // a string cannot fail
	return quoted
}
