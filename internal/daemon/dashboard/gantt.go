package dashboard

import (
	"fmt"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// gantt draws a stage's timeline, with a lane for each wait and each step. Its positions are percentages, as a chart's are.
type gantt struct {
	Ticks []label
	Lanes []lane
}

type lane struct {
	summary.Lane
	// Description is for a screen reader.
	Description string
	Bars        []bar
}

type bar struct {
	Class, X, Width, Text string
	Critical              bool
}

// maxTicks fit on a phone.
const maxTicks = 5

func newGantt(stage summary.Stage) (g gantt) {
	from, length := stage.Timeline.From, stage.Timeline.Length()
	position := func(d time.Duration) string { return percentage(float64(d), float64(length)) }
	// The last tick leaves room for its label.
	for at, step := time.Duration(0), tickStep(length); at <= length/10*9 && len(g.Ticks) <= maxTicks; at += step {
		g.Ticks = append(g.Ticks, label{At: position(at), Text: tickText(at)})
	}
	for _, of := range stage.Lanes() {
		drawn := lane{Lane: of}
		var texts []string
		for _, span := range of.Spans {
			b := bar{Class: classOf(of, span), X: position(span.From.Sub(from)), Width: position(span.Length()), Text: describeSpan(span), Critical: span.Critical}
			if span.Kind == timeline.Work || of.Step == nil { // a lane must show, however short
				b.Width = position(max(span.Length(), length/300))
			}
			drawn.Bars, texts = append(drawn.Bars, b), append(texts, b.Text)
		}
		drawn.Description = strings.Join(texts, "; ")
		g.Lanes = append(g.Lanes, drawn)
	}
	return g
}

func tickStep(length time.Duration) time.Duration {
	for _, unit := range []time.Duration{time.Second / 10, time.Second, time.Minute} {
		for _, count := range []int{1, 2, 5, 10, 20, 30} {
			if step := time.Duration(count) * unit; length/maxTicks <= step {
				return step
			}
		}
	}
	return (length / maxTicks).Truncate(time.Hour) + time.Hour
}

func tickText(at time.Duration) string {
	return strings.Replace(strings.Replace(timeline.Format(at), "m00s", "m", 1), "h00m", "h", 1)
}

func classOf(of summary.Lane, span timeline.Span) string {
	switch {
	case span.Kind != timeline.Work:
		return "wait"
	case of.Step != nil && of.Step.HasFailed():
		return "fault"
	}
	return "work"
}

func describeSpan(span timeline.Span) string {
	text := fmt.Sprintf("%s of waiting for %s", timeline.Format(span.Length()), span.Kind.Noun())
	if span.Kind == timeline.Work {
		text = timeline.Format(span.Length()) + " of work"
	}
	if span.Critical {
		text += ", on the critical path"
	}
	return text
}
