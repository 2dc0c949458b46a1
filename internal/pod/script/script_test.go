package script

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

func TestOnlyTheStepsOwnLinesAreTakenFromItsOutputHoweverItIsSplit(t *testing.T) {
	before := "one\n\x1e\x1edrone:other exit=0\ndrone:tok exit=0\n\x1edrone:tok exit=zero\n\x1edrone:other used held=1\n" +
		"\x1edrone:tok used " + strings.Repeat("held=1 ", 80) + "\nno new"
	whole := before + "\x1edrone:tok used held=5\n\x1edrone:tok used held=7 kills=1\nline\x1edrone:tok exit=3 peak=10 held=2\nafter\n\x1edrone:tok used held=9\n"
	for size := 1; size <= len(whole); size++ {
		var out bytes.Buffer
		var reported []int64
		var found []Closing
		scanner := NewScanner(&out, "tok", func(s usage.Sample) { reported = append(reported, s.Memory) }, func(c Closing) { found = append(found, c) })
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
	scanner := NewScanner(&out, "tok", func(usage.Sample) { t.Error("found a report") }, func(Closing) { t.Error("found a closing line") })
	_, _ = scanner.Write([]byte("a\x1edrone:t"))
	if err := scanner.Flush(); err != nil || out.String() != "a\x1edrone:t" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestAStartSignalNamesTheStepsThatItStarts(t *testing.T) {
	if got := Opened(StartSignal{Open: []int{2, 40}, Next: []int{7}}.String()); !slices.Equal(got, []int{2, 40}) {
		t.Errorf("got %v", got)
	}
	if got := Opened(""); got != nil {
		t.Errorf("an empty signal starts %v", got)
	}
}

func TestPowerShellEchoesACommandAsText(t *testing.T) {
	file := Step{Container: "a", Number: 2, Windows: true, Commands: []string{"echo 'it’s $x'"}}.File()
	want := "Write-Output '+ echo ''it’’s $x'''\necho 'it’s $x'\nif ($LastExitCode) { exit $LastExitCode }\n"
	if file.Name != "2.ps1" || !strings.HasSuffix(file.Text, want) {
		t.Errorf("got %s:\n%s", file.Name, file.Text)
	}
}

func TestOnlyADebugBuildStartsTmate(t *testing.T) {
	for _, debug := range []bool{false, true} {
		if text := (Step{Debug: debug}).File().Text; strings.Contains(text, "tmate -F") != debug {
			t.Errorf("debug is %t, and the script is:\n%s", debug, text)
		}
	}
}
