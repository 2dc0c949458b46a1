package failure

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func unhidden(text string) string { return text }

func TestABriefIsValidTextOfAtMost500BytesAndCutsOnlyWhatItMust(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(letters int) string {
		var out strings.Builder
		for range random.IntN(letters) {
			out.WriteString([]string{"a", "a", "é", "語", "🙂", "\xff"}[random.IntN(6)])
		}
		return out.String()
	}
	for range 2000 {
		f := New(Evicted, text(400), text(250))
		cause, cure := strings.ToValidUTF8(f.Cause, "?"), strings.ToValidUTF8(f.Cure, "?")
		brief, whole := f.Brief(unhidden), strings.TrimSuffix(cause+"\n"+cure, "\n")
		switch {
		case len(brief) > 500 || !utf8.ValidString(brief):
			t.Fatalf("%d bytes: %q", len(brief), brief)
		case len(whole) <= 500 && brief != whole:
			t.Fatalf("%q fits, and became %q", whole, brief)
		case len(cure) <= 300 && !strings.HasSuffix(brief, cure):
			t.Fatalf("%q lost its cure %q", brief, cure)
		case !strings.HasPrefix(brief, cause[:min(len(cause), 160)]):
			t.Fatalf("%q lost its cause %q", brief, cause)
		}
	}
}

func TestACutNeverLeavesHalfOfASecret(t *testing.T) {
	hide := strings.NewReplacer("ZZZZZZZZZZZZ", "******").Replace
	for length := 300; length < 520; length++ {
		text := strings.Repeat("a", length) + "ZZZZZZZZZZZZ"
		for _, f := range []*Failure{New(Refused, text, ""), New(Refused, text, "cure"), New(Refused, "cause", text)} {
			if brief := f.Brief(hide); strings.Contains(brief, "Z") {
				t.Fatalf("got %q", brief)
			}
		}
	}
}

func TestFromKeepsAWrappedFailureAndNamesAnyOtherError(t *testing.T) {
	expectReason(t, "wrapped", From(fmt.Errorf("stage: %w", Cancellation()), Cluster), Cancelled)
	if got := From(errors.New("boom"), Extension); got.Reason != Extension || got.Error() != "boom" || !got.OfPod {
		t.Errorf("got %#v", got)
	}
}
