package script

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyTheLaunchersLinesOrMuchOutputShowThatAStepHasBegun(t *testing.T) {
	const begins, closes, warning = "\x1edrone:tok begins\n", "\x1edrone:tok exit=0\n", "sh: warning: setlocale\n"
	much := strings.Repeat("x", LongestPreamble)
	for _, c := range []struct{ output, passed, begun string }{
		{begins + "+ ls\n" + closes, "+ ls\n" + closes, "[true]"},
		{warning + begins + "+ ls\n", warning + "+ ls\n", "[true]"},
		{warning, warning, "[]"},
		{"+ ls\n" + closes, "+ ls\n" + closes, "[false]"},
		{much, much, "[false]"},
	} {
		if got := HasBegun([]byte(c.output), "tok"); got != (c.begun != "[]") {
			t.Errorf("%.60q shows that the step has begun: %v", c.output, got)
		}
		for split := range min(len(c.output), 80) {
			var passed strings.Builder
			var begun []bool
			w := SkipOpening(&passed, "tok", func(whole bool) { begun = append(begun, whole) })
			_, _ = w.Write([]byte(c.output[:split]))
			_, _ = w.Write([]byte(c.output[split:]))
			if passed.String() != c.passed || fmt.Sprint(begun) != c.begun {
				t.Errorf("%.60q, split at %d, gives %.60q and %v, want %.60q and %s", c.output, split, &passed, begun, c.passed, c.begun)
			}
		}
	}
}
