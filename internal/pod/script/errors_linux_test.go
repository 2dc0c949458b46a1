package script

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func (b *box) expectError(words string) {
	b.t.Helper()
	if !slices.ContainsFunc(b.errors, func(text string) bool { return strings.Contains(text, words) }) {
		b.t.Errorf("no error of the launcher's has %q: %q", words, b.errors)
	}
}

func TestALauncherWithNothingWrongReportsNoError(t *testing.T) {
	inEachCgroup(t, func(t *testing.T, b *box, _ func(reading)) {
		b.contain(1)
		for _, step := range []Step{
			{Commands: []string{"echo noise >&2; exit 3"}},
			{Gated: true, Measure: true, Commands: []string{"sleep 600 & sleep 0.6"}},
			{Measure: true, Timeout: time.Second, Retries: 1, Commands: []string{"[ $DRONE_STEP_TRY = 2 ] || sleep 600"}},
			{Measure: true, Commands: []string{"kill -TERM 1; sleep 600 & wait"}},
			{Measure: true, Commands: []string{"echo a log of the image >/proc/1/fd/2"}},
		} {
			b.start(step, "DRONE_NETRC_FILE=machine git.test")
			if step.Gated {
				b.awaitGate()
				b.openGate()
			}
			b.end()
			if len(b.errors) > 0 {
				t.Fatalf("%q gives the errors %q", step.Commands, b.errors)
			}
		}
	})
}

func TestAnErrorOfTheLaunchersIsReportedAndIsNoPartOfTheOutput(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.edits = []string{"mkfifo", "missing-program"}
		b.start(Step{Commands: []string{"ls /proc/self/fd/8 2>/dev/null || exit 3"}})
		b.expect("+ ls /proc/self/fd/8 2>/dev/null || exit 3\n", 3)
		b.expectError("missing-program")
		if left, _ := filepath.Glob(filepath.Join(b.root, "dev/shm/.drone*")); len(left) > 0 {
			t.Errorf("%v are left", left)
		}
	})
}

func TestAnErrorThatEndsTheLauncherAtTheGateIsReported(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.edits = []string{"__watcher=$!", ": ${__missing?is not set}"}
		b.start(Step{Gated: true, Commands: []string{"echo ran"}})
		output, closing, code := b.end()
		if output != "" || closing != nil || code == 0 || b.begun {
			t.Errorf("output %q, closing line %+v and exit code %d. The step counts as begun: %t", output, closing, code, b.begun)
		}
		b.expectError("is not set")
	})
}

func TestAnErrorIsReportedWhileTheStepRuns(t *testing.T) {
	inEachShell(t, func(_ *testing.T, b *box) {
		b.start(Step{Measure: true, Commands: []string{untilTold}})
		b.awaitReported(func(kind kind, f fields) bool { return kind == kindError && strings.Contains(f["text"], "memory.stat") })
		b.put("go", "")
		b.end()
	})
}

func TestALongErrorIsNotCutAndManyAreNotAllPrinted(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.edits = []string{"capture_errors\n", "capture_errors\nprintf 'secret%0300d\\n' $(seq -s ' ' 50) >&2\n"}
		b.start(Step{Commands: []string{"true"}})
		printed := 0
		b.awaitReported(func(kind kind, f fields) bool {
			if kind == kindError {
				printed++
			}
			if strings.Contains(f["text"], "secret") {
				t.Errorf("reported %q", f["text"])
			}
			return kind == kindEnded
		})
		if printed != maxErrors {
			t.Errorf("the launcher printed %d errors, want %d", printed, maxErrors)
		}
		b.end()
	})
}

func TestTheLauncherSaysWhenItCannotCollectItsErrors(t *testing.T) {
	inEachShell(t, func(_ *testing.T, b *box) {
		b.must(os.RemoveAll(filepath.Join(b.root, "dev")))
		b.start(Step{Commands: []string{"true"}})
		b.expect("+ true\n", 0)
		b.expectError("/dev/shm")
	})
}
