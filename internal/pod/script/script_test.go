package script

import (
	"slices"
	"strings"
	"testing"
)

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
		if text := (Step{Tmate: debug}).File().Text; strings.Contains(text, "tmate -F") != debug {
			t.Errorf("debug is %t, and the script is:\n%s", debug, text)
		}
	}
}
