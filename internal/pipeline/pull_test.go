package pipeline

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAPullThatWasMeantAsAlwaysNeverRunsAStaleImage(t *testing.T) {
	for word, want := range map[string]corev1.PullPolicy{
		"allways": corev1.PullAlways, "Alway": corev1.PullAlways, "true": corev1.PullAlways, "True": corev1.PullAlways,
		// These work today with the tag's default, and could fail with any other.
		"false": "", "nevr": "", "if-not-exist": "",
	} {
		p, err := load(withStep("pull: " + word))
		if err != nil {
			t.Fatal(err)
		}
		if got := p.Steps[0].Pull; got != want || len(p.Warnings) != 1 {
			t.Errorf("pull: %s gives %q and %v, want %q and one warning", word, got, p.Warnings, want)
		}
	}
}
