package dronetest

import (
	"fmt"
	"strings"
)

// Report describes the build, with its logs cut short, for a test that has failed.
func (b *Build) Report() string {
	build, err := b.server.backend.show(b.Number)
	if err != nil {
		return fmt.Sprintf("build %d: %v", b.Number, err)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "build %d: %s\n", b.Number, outcome(build.Status, 0, build.Error))
	for _, stage := range build.Stages {
		fmt.Fprintf(&out, "  stage %q: %s\n", stage.Name, outcome(stage.Status, stage.ExitCode, stage.Error))
		for _, step := range stage.Steps {
			fmt.Fprintf(&out, "    step %q: %s\n", step.Name, outcome(step.Status, step.ExitCode, step.Error))
			for line := range strings.Lines(Excerpt(b.anyLog(refOf(build, stage, step)), 60)) {
				out.WriteString("      | " + line)
			}
		}
	}
	return out.String()
}

func (b *Build) anyLog(ref stepRef) string {
	if lines, _ := b.server.backend.log(ref); lines != nil {
		return join(lines)
	}
	var text strings.Builder
	for _, line := range b.server.proxy.liveLines(ref.id) {
		text.WriteString("(live) " + line.Text + "\n")
	}
	return text.String()
}

func outcome(status string, code int, problem string) string {
	if code != 0 {
		status += fmt.Sprintf(", exit code %d", code)
	}
	if problem != "" {
		status += ": " + problem
	}
	return status
}

// Excerpt keeps so many lines of a text's start and end, and cuts long ones.
func Excerpt(text string, keep int) string {
	const width = 600
	if text == "" {
		return ""
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if over := len(lines) - keep; over > 1 {
		lines[keep/2] = fmt.Sprintf("... %d lines ...", over)
		lines = append(lines[:keep/2+1], lines[keep/2+over:]...)
	}
	for i, line := range lines {
		if len(line) > width {
			lines[i] = fmt.Sprintf("%s... %d bytes", line[:width], len(line))
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// Text returns all that a runner has said of the build: errors, and logs both live and stored.
func (b *Build) Text() string {
	b.server.t.Helper()
	var text strings.Builder
	build := b.Show()
	for _, stage := range build.Stages {
		text.WriteString(stage.Error + "\n")
		for _, step := range stage.Steps {
			lines, err := b.server.backend.log(refOf(build, stage, step))
			b.server.must("read a log", err)
			text.WriteString(step.Error + "\n" + join(lines))
			for _, line := range b.server.proxy.liveLines(step.ID) {
				text.WriteString(line.Text + "\n")
			}
		}
	}
	return text.String()
}
