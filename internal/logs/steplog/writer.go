// Package steplog turns a step's raw output into the masked lines of its log
// and its cards. It touches nothing.
package steplog

import (
	"bytes"
	"strings"
	"sync"
	"unicode/utf8"
)

const maxPiece = 64 << 10

// Sink receives a step's log and cards, in order. It must not call the Writer.
type Sink interface {
	// Line gives valid UTF-8 of at most 64 KiB. It ends with a newline, unless more of the line follows.
	Line(text string)
	// Card gives a JSON document.
	Card(json []byte)
}

// Writer passes a step's output through three filters: cards, masks and lines.
// It is safe for concurrent use.
type Writer struct {
	mu     sync.Mutex
	masker *Masker
	sink   Sink
	cards  cardStream
	masks  maskStream
	// line is the part of the unfinished line that has not been sent. begun means that an earlier part has.
	line  []byte
	begun bool
	// notes wait for the unfinished line to end.
	notes  strings.Builder
	closed bool
}

// NewWriter returns a Writer that calls sink under its lock.
func NewWriter(m *Masker, sink Sink) *Writer {
	w := &Writer{masker: m, sink: sink}
	w.masks = m.stream(w.split)
	w.cards = cardStream{text: w.masks.write, card: w.card, problem: w.note}
	return w
}

// Write takes the step's output, cut anywhere. It never fails, and after Close it does nothing.
func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for rest := p; len(rest) > 0 && !w.closed; {
		n := min(len(rest), maxPiece)
		w.cards.write(rest[:n])
		rest = rest[n:]
	}
	return len(p), nil
}

// Note adds dim lines of the runner's, after the step's line if one is unfinished.
func (w *Writer) Note(text string) { w.add(Noted, text) }

// Alert is Note for a failure. Its first line, the cause, is red.
func (w *Writer) Alert(text string) { w.add(alerted, text) }

func (w *Writer) add(paint func(string) string, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		w.queue(paint, text)
	}
}

// Close passes on all that was held back, and ends an unfinished line.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	w.closed = true
	w.cards.flush()
	w.masks.flush()
	w.endLine()
}

func (w *Writer) note(text string) { w.queue(Noted, text) }

func (w *Writer) queue(paint func(string) string, text string) {
	if text == "" {
		return
	}
	w.notes.WriteString(paint(w.masker.Hide(text)))
	// A line that never ends must not make notes pile up.
	if idle := !w.unfinished() && len(w.masks.held) == 0; idle || w.notes.Len() > maxPiece {
		w.endLine()
	}
}

func (w *Writer) unfinished() bool { return w.begun || len(w.line) > 0 }

func (w *Writer) endLine() {
	if w.unfinished() {
		w.split([]byte("\n"))
	}
	w.sendNotes()
}

func (w *Writer) sendNotes() {
	for line := range strings.Lines(w.notes.String()) {
		w.send(line)
	}
	w.notes.Reset()
}

// split cuts masked text into lines.
func (w *Writer) split(p []byte) {
	for part := range bytes.Lines(p) {
		w.line = append(w.line, part...)
		for len(w.line) > maxPiece {
			n := pieceLength(w.line)
			w.send(string(w.line[:n]))
			w.line, w.begun = append(w.line[:0], w.line[n:]...), true
		}
		if part[len(part)-1] == '\n' {
			w.send(string(w.line))
			w.line, w.begun = w.line[:0], false
			w.sendNotes()
		}
	}
}

// send cuts text again, since replacing invalid UTF-8 can make it longer.
func (w *Writer) send(text string) {
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, string(utf8.RuneError))
	}
	for len(text) > maxPiece {
		n := pieceLength(text)
		w.sink.Line(text[:n])
		text = text[n:]
	}
	w.sink.Line(text)
}

// pieceLength gives the place to cut a text that is longer than a piece, between characters.
func pieceLength[T string | []byte](text T) int {
	for n := maxPiece; n > maxPiece-utf8.UTFMax; n-- {
		if utf8.RuneStart(text[n]) {
			return n
		}
	}
	return maxPiece
}

func (w *Writer) card(encoded []byte) {
	card, err := decodeCard(encoded, w.masker)
	if err != nil {
		w.note("a card was left out: " + err.Error())
		return
	}
	w.sink.Card(card)
}
