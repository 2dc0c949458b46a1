package steplog

import (
	"strings"
	"testing"
)

type record struct{ lines, cards []string }

func (r *record) Line(text string) { r.lines = append(r.lines, text) }
func (r *record) Card(json []byte) { r.cards = append(r.cards, string(json)) }
func (r *record) text() string     { return strings.Join(r.lines, "") }

func open(secrets ...string) (*Writer, *record) {
	r := &record{}
	return NewWriter(NewMasker(secrets), r), r
}

func write(w *Writer, parts ...string) {
	for _, part := range parts {
		_, _ = w.Write([]byte(part))
	}
}

// run writes a whole output in parts of one size.
func run(output string, size int, secrets ...string) *record {
	w, r := open(secrets...)
	for ; len(output) > size; output = output[size:] {
		write(w, output[:size])
	}
	write(w, output)
	w.Close()
	return r
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %.200q (%d bytes), want %.200q (%d bytes)", got, len(got), want, len(want))
	}
}
