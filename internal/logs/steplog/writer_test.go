package steplog

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

func TestALineGoesOutAsSoonAsItEnds(t *testing.T) {
	w, r := open("one more", "key\nof two lines")
	write(w, "one\n\nt", "wo\r\nkey\nthr")
	if want := []string{"one\n", "\n", "two\r\n", "******\n"}; !slices.Equal(r.lines, want) {
		t.Errorf("the lines are %q, want %q", r.lines, want)
	}
}

func TestCloseEndsTheLineAndTheLog(t *testing.T) {
	w, r := open("secret")
	write(w, "half a sec")
	w.Close()
	write(w, "ret\n")
	w.Note("late")
	w.Close()
	same(t, r.text(), "half a sec\n")
}

func TestALongLineComesInValidPieces(t *testing.T) {
	for name, c := range map[string]struct{ line, want string }{
		"exactly one piece":     {strings.Repeat("x", maxPiece), strings.Repeat("x", maxPiece)},
		"wide characters":       {"x" + strings.Repeat("€😀", 40_000), "x" + strings.Repeat("€😀", 40_000)},
		"bytes that grow":       {strings.Repeat("x\xff", 50_000), strings.Repeat("x\uFFFD", 50_000)},
		"a secret over the cut": {strings.Repeat("x", maxPiece-3) + "secret!", strings.Repeat("x", maxPiece-3) + "******!"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, size := range []int{1, 4099, 1 << 20} {
				r := run(c.line, size, "secret")
				same(t, r.text(), c.want+"\n")
				for i, piece := range r.lines {
					if len(piece) > 64<<10 || !utf8.ValidString(piece) || strings.HasSuffix(piece, "\n") != (i == len(r.lines)-1) {
						t.Errorf("piece %d of %d has %d bytes, and ends in %q", i+1, len(r.lines), len(piece), piece[max(0, len(piece)-4):])
					}
				}
			}
		})
	}
}

func TestAnEndlessLineIsNotKept(t *testing.T) {
	for _, start := range []string{"", cardOpening} {
		for _, letter := range []string{"x", "s"} {
			w := NewWriter(NewMasker([]string{"sss"}), discard{})
			write(w, start+strings.Repeat(letter, 3<<20))
			if kept := cap(w.line) + cap(w.masks.held) + cap(w.masks.spans); kept > 1<<20 || len(w.cards.encoded) > maxCard {
				t.Errorf("of %q and 3 MiB of %q, %d and %d bytes are kept", start, letter, kept, len(w.cards.encoded))
			}
		}
	}
}

func TestANoteIsMarkedDimmedAndMaskedOnEachLine(t *testing.T) {
	w, r := open("secret")
	w.Note("a secret\n\xffend\n")
	w.Note("")
	w.Alert("cause\ncure:\n  key: secret")
	want := []string{
		"\x1b[38;5;245m[runner] a ******\x1b[0m\n", "\x1b[38;5;245m[runner] \uFFFDend\x1b[0m\n",
		"\x1b[31m[runner] cause\x1b[0m\n", "\x1b[38;5;245m[runner] cure:\x1b[0m\n", "\x1b[38;5;245m  key: ******\x1b[0m\n",
	}
	if !slices.Equal(r.lines, want) {
		t.Errorf("the lines are %q, want %q", r.lines, want)
	}
}

func TestANoteWaitsForTheEndOfTheStepsLine(t *testing.T) {
	long := strings.Repeat("x", 3*maxPiece)
	for _, c := range []struct{ before, after, want string }{
		{"half", " and half\nnext\n", "half and half\n[runner] note\nnext\n"},
		{"sec", "ret\n", "******\n[runner] note\n"},
		{long, "\n", long + "\n[runner] note\n"},
		{"never ended", "", "never ended\n[runner] note\n"},
	} {
		w, r := open("secret")
		write(w, c.before)
		w.Note("note")
		write(w, c.after)
		w.Close()
		same(t, r.text(), strings.Replace(c.want, "[runner] note\n", Noted("note"), 1))
	}
}

func TestNotesDoNotPileUpBehindALineThatNeverEnds(t *testing.T) {
	w, r := open("secret")
	write(w, "a sec")
	w.Note(strings.Repeat("note\n", 20_000))
	if len(r.lines) != 20_001 {
		t.Fatalf("%d lines have gone out", len(r.lines))
	}
	write(w, "ret\n")
	same(t, r.lines[0]+r.lines[20_001], "a \n******\n")
}

func TestWritersAtOnceKeepTheirLinesWhole(t *testing.T) {
	w, r := open()
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 200 {
				write(w, "line\n")
				w.Note("note")
			}
		})
	}
	group.Wait()
	slices.Sort(r.lines)
	same(t, r.text(), strings.Repeat(Noted("note"), 800)+strings.Repeat("line\n", 800))
}

type discard struct{}

func (discard) Line(string) {}
func (discard) Card([]byte) {}

// BenchmarkShortLines writes line by line, as the engine does.
func BenchmarkShortLines(b *testing.B) {
	line := []byte("ok  example.com/project/pkg/name 0.012s\n")
	for _, count := range []int{0, 100} {
		b.Run(fmt.Sprint(count, " secrets"), func(b *testing.B) {
			var secrets []string
			for i := range count {
				secrets = append(secrets, fmt.Sprintf("%c%d-secret-value", 'a'+i%26, i))
			}
			w := NewWriter(NewMasker(secrets), discard{})
			b.SetBytes(int64(len(line)))
			b.ReportAllocs()
			for b.Loop() {
				_, _ = w.Write(line)
			}
		})
	}
}
