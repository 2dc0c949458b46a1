package script

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// closingOf gives what a line says, or nil if it is no closing line.
func closingOf(line string) (closing *Closing) {
	_, _ = NewScanner(io.Discard, "tok", 1, Handlers{Closed: func(c Closing) { closing = &c }}).Write(append(markOf("tok"), line+"\n"...))
	return closing
}

func TestOnlyTheStepsOwnLinesAreTakenFromItsOutputHoweverItIsSplit(t *testing.T) {
	before := "one\n\x1e\x1edrone:other ended code=0\ndrone:tok ended code=0\n\x1edrone:other used held=1\n" +
		"\x1edrone:tok used " + strings.Repeat("held=1 ", maxLine/7) + "\nno new"
	whole := before + "\x1edrone:tok used held=5\n\x1edrone:tok used held=7 kills=1\nline\x1edrone:tok ended code=3 peak=10 held=2\nafter\n\x1edrone:tok used held=9\n"
	for size := 1; size <= len(whole); size++ {
		var out bytes.Buffer
		var reported []int64
		var found []Closing
		scanner := NewScanner(&out, "tok", 1, Handlers{
			Used: func(s usage.Sample) { reported = append(reported, s.Memory) }, Closed: func(c Closing) { found = append(found, c) },
		})
		for piece := range slices.Chunk([]byte(whole), size) {
			if _, err := scanner.Write(piece); err != nil {
				t.Fatal(err)
			}
		}
		if out.String() != before+"line" || !slices.Equal(reported, []int64{5, 7}) || len(found) != 1 || found[0].ExitCode != 3 || found[0].Used.Memory != 7 {
			t.Fatalf("in pieces of %d: passed on %q, reported %v and found %+v", size, out.String(), reported, found)
		}
	}
}

func TestAnUnfinishedClosingLineIsOutput(t *testing.T) {
	var out bytes.Buffer
	scanner := NewScanner(&out, "tok", 1, Handlers{Closed: func(Closing) { t.Error("found a closing line") }})
	_, _ = scanner.Write([]byte("a\x1edrone:tok ended code=0"))
	if err := scanner.Flush(); err != nil || out.String() != "a\x1edrone:tok ended code=0" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestALineThatIsUnknownOrFaultyIsRemovedAndEndsNothing(t *testing.T) {
	log := strings.ReplaceAll("@begins soon=1\n@grew held=5\n@ended code=zero\n@exit=zero\n@ended code=1 code=0\n@tried number=1\n@\nafter\n", "@", string(markOf("tok")))
	if got, want := transcript(log, "tok"), "<begun: whole true>\nafter\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnErrorKeepsItsTextAndAStepCanForgeOnlyAFew(t *testing.T) {
	const text = "12: exit=3  used text=x: not found"
	got := transcript(strings.Repeat("\x1edrone:tok error text="+text+"\n", 100), "tok")
	if want := strings.Repeat("<error: "+text+">\n", maxErrors); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyTheLaunchersLinesOrMuchOutputShowThatAStepHasBegun(t *testing.T) {
	const begins, closes, warning = "\x1edrone:tok begins\n", "\x1edrone:tok ended code=0\n", "sh: warning: setlocale\n"
	much := strings.Repeat("x", MaxPreamble)
	for _, c := range []struct{ output, passed, begun string }{
		{begins + "+ ls\n" + closes, "+ ls\n", "[true]"},
		{warning + begins + "+ ls\n", warning + "+ ls\n", "[true]"},
		{warning, warning, "[]"},
		{"\x1edrone:tok error text=at the gate\n", "", "[]"},
		{"+ ls\n" + closes, "+ ls\n", "[false]"},
		{much, much, "[false]"},
	} {
		got := HasBegun([]byte(c.output), "tok")
		if got != (c.begun != "[]") {
			t.Errorf("%.60q shows that the step has begun: %v", c.output, got)
		}
		for split := range min(len(c.output), 80) {
			var passed strings.Builder
			var begun []bool
			w := NewScanner(&passed, "tok", 1, Handlers{Begun: func(whole bool) { begun = append(begun, whole) }})
			_, _ = w.Write([]byte(c.output[:split]))
			_, _ = w.Write([]byte(c.output[split:]))
			if passed.String() != c.passed || fmt.Sprint(begun) != c.begun {
				t.Errorf("%.60q, split at %d, gives %.60q and %v, want %.60q and %s", c.output, split, &passed, begun, c.passed, c.begun)
			}
		}
	}
}
