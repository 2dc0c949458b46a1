package command

import "testing"

func TestAShellWithoutATerminalSaysSoBeforeAnythingRuns(t *testing.T) {
	for _, args := range [][]string{{"shell", "drone-abc", "test"}, {"exec", "--shell"}, {"exec", "--shell", "--local"}} {
		hasWords(t, invoke(t, exitFailure, args...).err, "needs a terminal")
	}
}
