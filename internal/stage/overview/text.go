package overview

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// Ago gives the time since a moment, which another machine's clock may have put in the future.
func Ago(now, moment time.Time) string {
	since := max(now.Sub(moment), 0)
	switch {
	case since >= 48*time.Hour:
		return fmt.Sprintf("%dd", since/(24*time.Hour))
	case since >= 10*time.Minute && since < time.Hour:
		return fmt.Sprintf("%dm", since/time.Minute)
	}
	return timeline.Format(since.Truncate(time.Second))
}

// Text is the overview for a terminal. It is empty if there is no stage.
func (o Overview) Text() string {
	var parts []string
	add := func(heading string, stages []summary.Stage, columns []string, describe func(summary.Stage) (cells []string, sentence string)) {
		if len(stages) == 0 {
			return
		}
		rows, sentences := [][]string{append([]string{"id", "build", "pipeline"}, columns...)}, []string{""}
		for _, stage := range stages {
			cells, sentence := describe(stage)
			rows = append(rows, append([]string{strconv.FormatInt(stage.ID, 10), text.Label(stage.Name()), text.Label(stage.Pipeline)}, cells...))
			sentences = append(sentences, sentence)
		}
		parts = append(parts, heading+"\n"+annotated(rows, sentences))
	}
	add("Waiting, the longest first", o.Waiting, []string{"waits for", "since"}, func(s summary.Stage) ([]string, string) {
		return []string{s.Wait.Kind.Noun(), Ago(o.Now, s.Wait.Since) + " ago"}, s.Wait.Detail
	})
	add("Running", o.Running, []string{"time", "steps"}, func(s summary.Stage) ([]string, string) {
		return []string{timeline.Format(s.Timeline.Length()), s.Progress()}, ""
	})
	add("Recent", o.Recent, []string{"result", "ended", "took", "waited"}, func(s summary.Stage) (cells []string, cause string) {
		if s.HasFailed() {
			cause = s.Headline()
		}
		return []string{text.Label(s.Result()), Ago(o.Now, s.Ended) + " ago", timeline.Format(s.Timeline.Length()), s.LongestWait()}, cause
	})
	return strings.Join(parts, "\n")
}

// annotated is a table in which a row may have a sentence on a line of its own, where it widens no column.
func annotated(rows [][]string, sentences []string) string {
	var b strings.Builder
	i := 0
	for line := range strings.Lines(text.Table("  ", rows)) {
		b.WriteString(line + indented("      ", sentences[i]))
		i++
	}
	return b.String()
}

func indented(indent, sentences string) (lines string) {
	for line := range strings.Lines(sentences) {
		lines += indent + text.Escape(strings.TrimSuffix(line, "\n")) + "\n"
	}
	return lines
}

// Text is the page of the stage that was found, for a terminal.
func (l Lookup) Text() string {
	s := *l.Stage
	heading := fmt.Sprintf("%s, pipeline %s: %s", text.Label(s.Name()), text.Quote(s.Pipeline), text.Label(s.Result()))
	if s.Wait != nil {
		heading += fmt.Sprintf(" for %s since %s, which is %s ago\n%s", s.Wait.Kind.Noun(), s.Wait.Since.UTC().Format("15:04:05 MST"), Ago(l.Now, s.Wait.Since), indented("  ", s.Wait.Detail))
	} else {
		heading += "\n" + indented("  ", s.Cause)
	}
	var facts [][]string
	for _, fact := range append(Facts(s), Fact{"Build", s.URL}) {
		if fact.Value != "" {
			facts = append(facts, []string{strings.ToLower(fact.Name), text.Escape(fact.Value)})
		}
	}
	return heading + "\n" + text.Table("  ", facts) + timelineText(s) + sizesText(s)
}

// Fact is a line about a stage.
type Fact struct{ Name, Value string }

// Facts gives those that are known.
func Facts(s summary.Stage) (facts []Fact) {
	add := func(isKnown bool, name, value string) {
		if isKnown {
			facts = append(facts, Fact{name, value})
		}
	}
	const layout = "2 Jan 2006, 15:04:05 MST"
	add(s.Accepted.Unix() > 0, "Accepted", s.Accepted.UTC().Format(layout))
	add(s.HasEnded(), "Ended", s.Ended.UTC().Format(layout))
	add(s.Runner != "", "Runner", s.Runner)
	add(s.Pod != "", "Pod", s.Pod)
	add(s.Node != "", "Node", s.Node)
	add(s.Attempt > 1, "Attempt", strconv.Itoa(s.Attempt))
	var reserved []string
	for _, r := range quantity.Resources() {
		if amount := s.Reserved.Get(r); amount > 0 {
			reserved = append(reserved, r.About(amount)+" of "+r.Noun())
		}
	}
	add(len(reserved) > 0, "Reserved", strings.Join(reserved, ", "))
	return facts
}

const barWidth = 40

func timelineText(s summary.Stage) string {
	var rows [][]string
	var notes []string
	for _, lane := range s.Lanes() {
		name, mark := text.Label(lane.Name), " "
		if lane.Step == nil {
			name = "(" + name + ")"
		}
		if lane.IsCritical() {
			mark = "*"
		}
		rows = append(rows, []string{mark + " " + name, barOf(lane, s.Timeline), timeline.Format(lane.Length())})
		notes = append(notes, strings.Join(lane.Notes, "\n"))
	}
	if len(rows) == 0 {
		return ""
	}
	return fmt.Sprintf("\nTimeline of %s (# is work, - is a wait, and * is on the critical path)\n%s", timeline.Format(s.Timeline.Length()), annotated(rows, notes))
}

// barOf gives a lane at least one cell, however short it is.
func barOf(lane summary.Lane, whole timeline.Timeline) string {
	cell := func(at timeline.Moment) float64 {
		return math.Round(barWidth * float64(at-whole.From) / float64(max(whole.To-whole.From, 1)))
	}
	marks, ends := " ", []float64{min(cell(lane.Spans[0].From), barWidth-1)}
	for _, span := range lane.Spans {
		marks, ends = marks+markOf(span), append(ends, cell(span.To))
	}
	ends[len(ends)-1] = max(ends[len(ends)-1], ends[0]+1)
	return text.Bar(barWidth, barWidth, marks, ends...)
}

func markOf(span timeline.Span) string {
	if span.Kind == timeline.Work {
		return "#"
	}
	return "-"
}

func sizesText(s summary.Stage) string {
	if len(s.Steps) == 0 {
		return ""
	}
	rows, causes := [][]string{{"step", "result", "memory", "reserved", "limit", "cpu", "reserved", "limit"}}, []string{""}
	for _, step := range s.Steps {
		row := []string{text.Label(step.Name), text.Label(step.Result())}
		for _, r := range []quantity.Resource{quantity.Memory, quantity.CPU} {
			row = append(row, step.Need(r), ifSet(r, step.Reserved), ifSet(r, step.Limit))
		}
		rows, causes = append(rows, row), append(causes, step.Cause)
	}
	return "\nSizes\n" + annotated(rows, causes)
}

func ifSet(r quantity.Resource, amounts quantity.Amounts) string {
	if amounts.Get(r) <= 0 {
		return "-"
	}
	return r.About(amounts.Get(r))
}
