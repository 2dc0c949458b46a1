package kubelog

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

var epoch = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

const stampLayout = "2006-01-02T15:04:05.000000000Z07:00"

// at stamps a text as the kubelet does.
func at(milliseconds int, text string) string {
	return epoch.Add(time.Duration(milliseconds)*time.Millisecond).Format(stampLayout) + " " + text
}

// recorder is a copier whose notes stand in its output, in short.
type recorder struct {
	*Copier
	strings.Builder
}

func newRecorder() *recorder {
	r := &recorder{}
	r.Copier = NewCopier(&r.Builder, func(note string) {
		r.WriteString(map[string]string{gapNote: "<gap>", rotationNote: "<rotated>", endNote: "<no end>"}[note])
	})
	return r
}

func TestAnswersAreJoinedIntoOneLog(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	a, b, c := at(1, "a\n"), at(2, "b\n"), at(3, "c\n")
	for name, test := range map[string]struct {
		answers []string
		want    string
	}{
		"overlap":                           {[]string{a + b, a + b + c}, "a\nb\nc\n"},
		"nothing new":                       {[]string{a, a, ""}, "a\n"},
		"equal texts":                       {[]string{a, a + at(2, "a\n")}, "a\na\n"},
		"equal stamps":                      {[]string{a + at(1, "b\n"), a + at(1, "b\n") + at(1, "c\n")}, "a\nb\nc\n"},
		"a stamp that goes backwards":       {[]string{c, c + b + at(4, "d\n")}, "c\nb\nd\n"},
		"a cut in a line":                   {[]string{a + at(2, "ha"), a + at(2, "half\n")}, "a\nhalf\n"},
		"a cut in a stamp":                  {[]string{a + b[:12], a + b}, "a\nb\n"},
		"a cut after a stamp":               {[]string{a + at(2, ""), a + b}, "a\nb\n"},
		"a second, earlier cut":             {[]string{at(1, "abc"), at(1, "a"), at(1, "abcd\n")}, "abcd\n"},
		"a cut in a very long line":         {[]string{at(1, long[:70_000]), at(1, long+"\n") + b}, long + "\nb\n"},
		"no last line end":                  {[]string{at(1, "end"), at(1, "end")}, "end"},
		"empty lines and any bytes":         {[]string{at(1, "\n") + at(2, " \xff\x00\r\n")}, "\n \xff\x00\r\n"},
		"a node that is not on UTC":         {[]string{"2026-01-02T04:04:05.001000000+01:00 a\n", a + b}, "a\nb\n"},
		"a line begun before the request":   {[]string{at(1, "first half\n") + b, "half\n" + b + c}, "first half\nb\nc\n"},
		"a rotation between requests":       {[]string{a, c}, "a\n<gap>c\n"},
		"a rotation in a line already read": {[]string{at(1, "first half\n") + c, at(2, "half\n") + c + at(4, "d\n")}, "first half\nc\nd\n"},
		"the newest file twice":             {[]string{a + b + c + b + c + at(4, "d\n")}, "a\nb\nc\n<rotated>d\n"},
		"the same, begun in a line":         {[]string{at(1, "first half\n") + c + at(2, "half\n") + c}, "first half\nc\n<rotated>"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRecorder()
			for _, answer := range test.answers {
				before := r.Len()
				if copied, err := r.Copy(strings.NewReader(answer)); err != nil || copied != (r.Len() > before) {
					t.Errorf("Copy = %v, %v, and wrote %d bytes", copied, err, r.Len()-before)
				}
			}
			if got := r.String(); got != test.want {
				t.Errorf("got %.200q, want %.200q", got, test.want)
			}
		})
	}
}

func TestAnEmptyLastAnswerMarksTheEndOfALogThatHadLines(t *testing.T) {
	a := at(1, "a\n")
	for want, answers := range map[string][]string{
		"a\n<no end>":     {a, ""},
		"a\nha<no end>":   {a + at(2, "ha"), ""},
		"a\n":             {a, "", a},
		"a\n<gap>later\n": {a, "", at(2, "later\n")},
		"":                {"", ""},
	} {
		r := newRecorder()
		for _, answer := range answers {
			r.mustCopy(t, answer)
		}
		r.End()
		if r.String() != want {
			t.Errorf("the answers %q gave %q, want %q", answers, r.String(), want)
		}
	}
}

func TestTheKubeletsOwnWordsAreAnErrorAndNotALine(t *testing.T) {
	for words, removed := range map[string]bool{
		"unable to retrieve container logs for containerd://1f":                                         true,
		"rpc error: code = NotFound desc = gone\n":                                                      true,
		`failed to try resolving symlinks in path "/var/log/pods/p/c/0.log": no such file or directory`: false,
	} {
		r := newRecorder()
		_, err := r.Copy(strings.NewReader(at(1, "a\n") + words))
		if !errors.Is(err, ErrComplaint) || errors.Is(err, ErrRemoved) != removed || r.String() != "a\n" {
			t.Errorf("%q gave %q and %v", words, r.String(), err)
		}
	}
}

func TestABrokenAnswerGivesItsErrorAndWhatCameBefore(t *testing.T) {
	r := newRecorder()
	copied, err := r.Copy(io.MultiReader(strings.NewReader(at(1, "a\n")+at(2, "b")), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if !copied || !errors.Is(err, io.ErrUnexpectedEOF) || r.String() != "a\nb" {
		t.Errorf("Copy = %v, %v, and wrote %q", copied, err, r.String())
	}
}

func TestTheSeenLinesStayBoundedAndOldOnesAreStillKnown(t *testing.T) {
	var answer, want strings.Builder
	for i := range 5 * maxSeen {
		answer.WriteString(at(i, fmt.Sprintln(i)))
		fmt.Fprintln(&want, i)
	}
	r := newRecorder()
	for _, text := range []string{answer.String(), answer.String() + at(5*maxSeen, "new\n")} {
		if _, err := r.Copy(strings.NewReader(text)); err != nil {
			t.Fatal(err)
		}
	}
	if r.String() != want.String()+"new\n" {
		t.Errorf("got %d lines, want %d", strings.Count(r.String(), "\n"), 5*maxSeen+1)
	}
	held := 16 * cap(r.log.seen.latest)
	for _, p := range r.log.seen.packs {
		held += cap(p.data)
	}
	if held > 96<<10 {
		t.Errorf("the seen lines take %d bytes", held)
	}
}

func TestExactlyTheLinesThatWereAddedCountAsSeen(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var h seenLines
	seen := map[int64]int32{}
	for now := range int64(maxSeen) {
		// Most lines come in order, and some are far behind.
		line := position{stamp: 10_000 + 2*now - random.Int64N(2)*random.Int64N(2000)}
		if last, ok := seen[line.stamp]; ok {
			line.nth = last + int32(random.IntN(2))
		}
		last, ok := seen[line.stamp]
		if want := ok && line.nth <= last; h.has(line) != want {
			t.Fatalf("has(%+v) = %v after %d lines", line, !want, now)
		}
		h.add(line)
		seen[line.stamp] = line.nth
	}
}
