package logtail

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
)

func joined(lines []drone.Line) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(line.Message)
	}
	return text.String()
}

func newTail(t *testing.T) *Tail {
	tail := NewStore(t.TempDir(), Budget{Disk: 1 << 30}, func(message string) { t.Error(message) }).NewTail()
	t.Cleanup(tail.Close)
	return tail
}

func stored(tail *Tail) []drone.Line { return slices.Collect(tail.Stored(MaxSize)) }

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %.200q (%d bytes), want %.200q (%d bytes)", got, len(got), want, len(want))
	}
}

func TestAShortLogIsKeptAsItCame(t *testing.T) {
	tail := newTail(t)
	if lines, next := tail.From(0, 100); len(lines) != 0 || next != 0 || len(stored(tail)) != 0 {
		t.Errorf("an empty log gives %v, %d and %v", lines, next, stored(tail))
	}
	tail.Add("one\n", 0)
	tail.Add("two\n", 7)
	want := []drone.Line{{Message: "one\n"}, {Number: 1, Message: "two\n", Timestamp: 7}}
	if diff := cmp.Diff(want, stored(tail)); diff != "" || tail.End() != 2 {
		t.Errorf("the end is %d, and the log (-want +got):\n%s", tail.End(), diff)
	}
}

func TestFromGivesWhatFitsAndAtLeastOneLine(t *testing.T) {
	tail := newTail(t)
	for _, line := range []string{"one\n", "two\n", "three\n"} {
		tail.Add(line, 0)
	}
	for _, c := range []struct {
		number, room int
		want         string
	}{{0, 8, "one\ntwo\n2"}, {0, 0, "one\n1"}, {1, 100, "two\nthree\n3"}, {3, 100, "3"}} {
		lines, next := tail.From(c.number, c.room)
		same(t, fmt.Sprint(joined(lines), next), c.want)
	}
}

func TestALongLogKeepsItsEndAndGivesNoFigureForTheRest(t *testing.T) {
	tail := newTail(t)
	line := func(i int) string { return fmt.Sprintf("%01023d\n", i) }
	for i := range 7 << 10 {
		tail.Add(line(i), 0)
	}
	stored := slices.Collect(tail.Stored(MaxSize))
	same(t, stored[0].Message, steplog.Noted("this log was cut to its last 5MiB"))
	same(t, stored[1].Message, line(2<<10))
	if last := stored[len(stored)-1]; last.Message != line(7<<10-1) || last.Number != 5<<10 {
		t.Errorf("line %d is the last", last.Number)
	}
	if lines, next := tail.From(0, 1); next > 2<<10+1 || lines[0].Message != line(next-1) {
		t.Errorf("a reader that fell behind goes on at %d", next)
	}
}

func TestMillionsOfTinyLinesMakeASmallUpload(t *testing.T) {
	tail := newTail(t)
	for range 5<<19 + 10_000 {
		tail.Add("y\n", 0)
	}
	stored := slices.Collect(tail.Stored(MaxSize))
	upload, err := json.Marshal(stored)
	// JSON takes three bytes for each "y\n".
	if text := joined(stored[1:]); err != nil || len(text) < 5<<20-maxJoined || len(text) > 5<<20 || len(upload) > 10<<20 {
		t.Errorf("%d bytes of text in %d lines make an upload of %d bytes (%v)", len(text), len(stored), len(upload), err)
	}
}

func TestAReaderResumesAtItsLineInAnyBlock(t *testing.T) {
	tail := newTail(t)
	var added []string
	for i := range maxSeparateLines + 5000 {
		text := fmt.Sprintln(i)
		if i%700 == 0 {
			text = "a piece "
		}
		added = append(added, text)
		tail.Add(text, 0)
	}
	if stored := slices.Collect(tail.Stored(MaxSize)); len(stored) > maxSeparateLines+100 {
		t.Errorf("%d lines are apart", len(stored))
	}
	same(t, joined(stored(tail)), strings.Join(added, ""))
	for _, number := range []int{0, 1, 2, 699, 700, 701, 1234, 5000, 6000, 30_000, maxSeparateLines + 4999} {
		lines, next := tail.From(number, 20_000)
		same(t, joined(lines), strings.Join(added[number:next], ""))
		if lines[0].Number != number {
			t.Errorf("line %d has the number %d", number, lines[0].Number)
		}
	}
}

func TestAReaderBesideTheWriterGetsEachLineOnce(t *testing.T) {
	tail := newTail(t)
	var group sync.WaitGroup
	var want, got strings.Builder
	group.Go(func() {
		for i := range 2000 {
			tail.Add(fmt.Sprintln(i), 0)
			fmt.Fprintln(&want, i)
		}
	})
	for next := 0; next < 2000; {
		var lines []drone.Line
		lines, next = tail.From(next, 100)
		got.WriteString(joined(lines))
	}
	group.Wait()
	same(t, got.String(), want.String())
}

func TestASmallerLimitKeepsTheEndAndAtLeastOneLine(t *testing.T) {
	tail := newTail(t)
	tail.Add("one\ntwo\nthree\n", 0)
	const why = ", as the Drone server, or a proxy before it, took no larger one\n"
	same(t, joined(slices.Collect(tail.Stored(10))), steplog.Noted("this log was cut to its last 10B"+why)+"two\nthree\n")
	same(t, joined(slices.Collect(tail.Stored(1))), steplog.Noted("this log was cut to its last 1B"+why)+"three\n")
}

func TestATextOfManyBlocksComesBackUnchanged(t *testing.T) {
	tail, want := newTail(t), strings.Repeat("é✓", 100_000)+"\n\nend"
	tail.Add(want, 0)
	got, err := tail.Text()
	same(t, got, want)
	if err != nil {
		t.Error(err)
	}
}

func TestABlockThatTheDiskLostIsMarked(t *testing.T) {
	tail := newTail(t)
	tail.Add(strings.Repeat("x", maxLine)+"\nend\n", 0)
	if err := tail.file.file.Truncate(0); err != nil {
		t.Fatal(err)
	}
	same(t, joined(stored(tail)), steplog.Noted("gap: some lines are missing here, as the runner cannot read them from its disk: EOF")+"\nend\n")
}
