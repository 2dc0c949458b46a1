package harness

import (
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
)

// Expect waits for a build's end, and stops the test unless it has this status.
func (h *Harness) Expect(build *dronetest.Build, status string) {
	h.t.Helper()
	if got := build.Wait().Status; got != status {
		h.t.Fatalf("build %d ended as %s, want %s", build.Number, got, status)
	}
}

// ExpectSteps checks all steps of a build, in order, each given as "name: status".
func (h *Harness) ExpectSteps(build *dronetest.Build, want ...string) {
	h.t.Helper()
	var got []string
	for _, stage := range build.Show().Stages {
		for _, step := range stage.Steps {
			got = append(got, step.Name+": "+step.Status)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		h.t.Errorf("the steps of build %d (-want +got):\n%s", build.Number, diff)
	}
}

// Contains checks that a text has each of the words. A log has its step's
// commands too, so look in Printed or Notes of it, or use HasLines.
func (h *Harness) Contains(text string, words ...string) {
	h.t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			h.t.Errorf("%q is missing from:\n%s", word, dronetest.Excerpt(text, 40))
		}
	}
}

// Lacks checks that a text has none of the words.
func (h *Harness) Lacks(text string, words ...string) {
	h.t.Helper()
	for _, word := range words {
		if strings.Contains(text, word) {
			h.t.Errorf("%q should not be in:\n%s", word, dronetest.Excerpt(text, 40))
		}
	}
}

// HasLines checks that a text has these whole lines, in this order, with any others between. It ignores the colour of the runner's.
func (h *Harness) HasLines(text string, want ...string) {
	h.t.Helper()
	rest := strings.Split(keepLines(text, func(string) bool { return true }), "\n")
	for _, line := range want {
		i := slices.Index(rest, line)
		if i < 0 {
			h.t.Errorf("the line %q is missing from, or out of order in:\n%s", line, dronetest.Excerpt(text, 40))
			return
		}
		rest = rest[i+1:]
	}
}

// Printed returns what a step printed: its log without the runner's lines and the
// echoes of commands. Of the echo of a command with several lines, only the first goes.
func Printed(log string) string {
	return keepLines(log, func(line string) bool { return !strings.HasPrefix(line, "+ ") && !isNote(line) })
}

// Notes returns the lines that the runner added to a step's log, without their colour.
func Notes(log string) string { return keepLines(log, isNote) }

func isNote(line string) bool {
	_, painted := steplog.Plain(line)
	return painted || strings.HasPrefix(line, "[runner] ")
}

func keepLines(text string, keep func(string) bool) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if keep(line) {
			plain, _ := steplog.Plain(line)
			kept.WriteString(plain)
		}
	}
	return kept.String()
}
