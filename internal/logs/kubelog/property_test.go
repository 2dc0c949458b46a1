package kubelog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// kubelet answers as a real one does, from the newest file of a growing log.
type kubelet struct {
	*rand.Rand
	now    time.Time
	pieces []piece
	// file is the first piece of the newest file.
	file  int
	lines int
}

// piece is a record of the runtime's: a line, or part of a long one.
type piece struct {
	stamp time.Time
	text  string
}

func newKubelet(seed uint64) *kubelet {
	return &kubelet{Rand: rand.New(rand.NewPCG(seed, 0)), now: epoch}
}

func (k *kubelet) stamp() time.Time {
	k.now = k.now.Add(time.Duration(1 + k.Int64N(int64(400*time.Millisecond))))
	return k.now
}

// print adds lines. Some share a stamp, are overtaken by the other stream, or come in two pieces.
func (k *kubelet) print(count int) {
	for range count {
		k.lines++
		text := fmt.Sprintf("line %d %s\n", k.lines, strings.Repeat("x", k.IntN(20)))
		switch kind := k.IntN(8); {
		case kind == 0 && len(k.pieces) > k.file && k.endsWhole():
			k.pieces = append(k.pieces, piece{k.pieces[len(k.pieces)-1].stamp, text})
		case kind == 1 && len(k.pieces) > k.file:
			k.pieces = append(k.pieces, piece{k.now.Add(-time.Duration(1 + k.Int64N(int64(maxStampDisorder)))), text})
		case kind == 2:
			k.pieces = append(k.pieces, piece{k.stamp(), text[:2]}, piece{k.stamp(), text[2:]})
		default:
			k.pieces = append(k.pieces, piece{k.stamp(), text})
		}
	}
}

func (k *kubelet) endsWhole() bool { return strings.HasPrefix(k.pieces[len(k.pieces)-1].text, "line") }

func (k *kubelet) rotate() { k.file = len(k.pieces) }

// answer stamps only a line's first piece, and drops each piece that is too old.
func (k *kubelet) answer(since time.Time) string {
	var out strings.Builder
	newLine := true
	for _, p := range k.pieces[k.file:] {
		if !p.stamp.Before(since.Truncate(time.Second)) {
			if newLine {
				out.WriteString(p.stamp.Format(stampLayout) + " ")
			}
			out.WriteString(p.text)
		}
		newLine = strings.HasSuffix(p.text, "\n")
	}
	return out.String()
}

func (k *kubelet) cut(answer string) string { return answer[:k.IntN(len(answer)+1)] }

func (k *kubelet) printed(from int) (text string) {
	for _, p := range k.pieces[from:] {
		text += p.text
	}
	return text
}

func (r *recorder) mustCopy(t *testing.T, answer string) {
	t.Helper()
	if _, err := r.Copy(strings.NewReader(answer)); err != nil {
		t.Fatalf("%v, from:\n%s", err, answer)
	}
}

const seeds = 500

func TestCutAndOverlappingAnswersGiveEveryLineOnce(t *testing.T) {
	for seed := range uint64(seeds) {
		k, r := newKubelet(seed), newRecorder()
		for range 12 {
			k.print(k.IntN(8))
			_, _ = r.Copy(strings.NewReader(k.cut(k.answer(r.Since())))) // a cut may look like a complaint
		}
		r.mustCopy(t, k.answer(r.Since()))
		if got, want := r.String(), k.printed(0); got != want {
			t.Fatalf("seed %d gave:\n%s\nwant:\n%s", seed, got, want)
		}
	}
}

func TestAFileThatComesTwiceIsCopiedOnce(t *testing.T) {
	for seed := range uint64(seeds) {
		k, r := newKubelet(seed), newRecorder()
		k.print(1 + k.IntN(20))
		old := k.answer(time.Time{})
		k.rotate()
		k.print(k.IntN(10))
		k.pieces = append(k.pieces, piece{k.stamp(), "line of its own\n"}, piece{k.stamp(), "line of its own, too\n"})
		newest := k.answer(time.Time{})
		k.print(k.IntN(10))

		r.mustCopy(t, old+newest+k.answer(time.Time{}))

		if got, want := strings.Replace(r.String(), "<rotated>", "", 1), k.printed(0); got != want || got == r.String() {
			t.Fatalf("seed %d gave:\n%s\nwant one note, and:\n%s", seed, r.String(), want)
		}
	}
}

func TestRotationsLoseOnlyWhatTheKubeletDroppedAndMarkEachGap(t *testing.T) {
	for seed := range uint64(seeds) {
		k, r := newKubelet(seed), newRecorder()
		k.print(1)
		r.mustCopy(t, k.answer(time.Time{}))
		for range 10 {
			k.print(k.IntN(5))
			if k.IntN(3) == 0 {
				k.rotate()
				k.print(1 + k.IntN(5))
			}
			answer := k.cut(k.answer(r.Since()))
			_, _ = r.Copy(strings.NewReader(answer[:strings.LastIndexByte(answer, '\n')+1]))
		}
		r.mustCopy(t, k.answer(r.Since()))

		all, next := slices.Collect(strings.Lines(k.printed(0))), 0
		for line := range strings.Lines(r.String()) {
			line, marked := strings.CutPrefix(line, "<gap>")
			index := slices.Index(all, line)
			if index < next || index > next && !marked {
				t.Fatalf("seed %d: %q is doubled, broken, or follows an unmarked gap in:\n%s", seed, line, r.String())
			}
			next = index + 1
		}
		if held := k.printed(k.file); !strings.HasSuffix(r.String(), held) {
			t.Fatalf("seed %d gave:\n%s\nwant it to end with:\n%s", seed, r.String(), held)
		}
	}
}
