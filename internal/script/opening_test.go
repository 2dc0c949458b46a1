package script

import (
	"strings"
	"testing"
)

func TestOnlyOutputThatLacksItsOpeningLineIsMarked(t *testing.T) {
	for output, want := range map[string]string{
		"\x1edrone:tok begins\n+ ls\n": "+ ls\n",
		"+ ls\n":                       "gap+ ls\n",
		"\x1edrone:tok exit=0\n":       "gap\x1edrone:tok exit=0\n",
	} {
		for split := range len(output) {
			var got strings.Builder
			w := SkipOpening(&got, "tok", func() { got.WriteString("gap") })
			_, _ = w.Write([]byte(output[:split]))
			_, _ = w.Write([]byte(output[split:]))
			if got.String() != want {
				t.Errorf("%q, split at %d, gives %q, want %q", output, split, &got, want)
			}
		}
	}
}
