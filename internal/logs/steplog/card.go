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
	maxCard     = 2 << 20 // bytes of base64
	smallCard   = 64 << 10
)

// largeCardSlots bounds the cards larger than smallCard that all steps together are printing.
// Those cannot wait on disk, as they are not masked yet.
var largeCardSlots = make(chan struct{}, 8)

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
	// freeSlot gives back the card's slot in largeCardSlots, if it has one.
	freeSlot func()
	// midLine tells that text precedes on this line. A card that has a line of its own sets skipLineEnd, so that it leaves no empty line.
	midLine, skipLineEnd bool
}

func (s *cardStream) write(p []byte) {
	for len(p) > 0 {
		switch {
		case s.skipLineEnd && (p[0] == '\r' || p[0] == '\n'):
			s.skipLineEnd, p = p[0] == '\r', p[1:]
		case s.opened == 0 && p[0] != escape:
			plain, _, _ := bytes.Cut(p, []byte{escape})
			s.pass(plain)
			p = p[len(plain):]
		default:
			taken := s.take(p[0])
			if taken {
				p = p[1:]
			} else {
				s.flush()
			}
		}
	}
}

func (s *cardStream) pass(text []byte) {
	if len(text) > 0 {
		s.midLine, s.skipLineEnd = text[len(text)-1] != '\n', false
		s.text(text)
	}
}

// take adds c to the card, unless it cannot be part of one.
func (s *cardStream) take(c byte) (taken bool) {
	s.skipLineEnd = false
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
	case len(s.encoded) == maxCard:
		s.leaveOut("it is larger than 2MiB in base64. Put less data in it.")
	default:
		s.encoded = append(s.encoded, c)
		if len(s.encoded) == smallCard {
			s.takeSlot()
		}
	}
	return true
}

func (s *cardStream) takeSlot() {
	select {
	case largeCardSlots <- struct{}{}:
		s.freeSlot = sync.OnceFunc(func() { <-largeCardSlots })
		// The Writer of a step that is handed over is never closed.
		runtime.AddCleanup(s, func(freeSlot func()) { freeSlot() }, s.freeSlot)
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
	s.skipLineEnd = !s.midLine
}

// flush passes an unfinished card on as text.
func (s *cardStream) flush() {
	if !s.tooLarge {
		s.pass([]byte(cardOpening[:s.opened]))
		s.pass(s.encoded)
	}
	s.pass([]byte(cardClosing[:s.closed]))
	s.reset()
}

func (s *cardStream) reset() {
	if s.freeSlot != nil {
		s.freeSlot()
	}
	s.opened, s.closed, s.encoded, s.tooLarge, s.freeSlot = 0, 0, nil, false, nil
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
