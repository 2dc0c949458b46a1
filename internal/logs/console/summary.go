package console

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

func (c *Console) summary(stage drone.Stage) string {
	out := c.stepTable(stage.Steps)
	out += c.paint(statusColour(stage.Status), "stage "+text.Quote(stage.Name)+": "+stage.Status) + "\n"
	if stage.Error != "" {
		out += harmless(strings.TrimRight(stage.Error, "\n")) + "\n"
	}
	return out
}

func (c *Console) stepTable(steps []*drone.Step) string {
	if len(steps) == 0 {
		return ""
	}
	rows := [][]string{{"STEP", "RESULT", "TIME"}}
	for _, step := range steps {
		rows = append(rows, []string{text.Label(step.Name), result(step), c.elapsed(step)})
	}
	// Whole lines are painted after the layout, which would count escape sequences as width.
	lines := strings.Split(text.Table("", rows), "\n")
	for i, step := range steps {
		lines[i+1] = c.paint(statusColour(step.Status), lines[i+1])
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

func result(step *drone.Step) string {
	switch {
	case step.Status != drone.StatusFailing:
		return step.Status
	case step.ErrIgnore:
		return fmt.Sprintf("%s (exit code %d, ignored)", step.Status, step.ExitCode)
	}
	return fmt.Sprintf("%s (exit code %d)", step.Status, step.ExitCode)
}

func (c *Console) elapsed(step *drone.Step) string {
	p := c.progress(step.Number, step.Name)
	if p.started.IsZero() {
		return "-"
	}
	if p.stopped.IsZero() {
		p.stopped = c.now()
	}
	took := p.stopped.Sub(p.started)
	if took < time.Minute {
		return fmt.Sprintf("%.1fs", took.Seconds())
	}
	return took.Round(time.Second).String()
}

// harmless spells out the characters that could steer a terminal.
func harmless(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
