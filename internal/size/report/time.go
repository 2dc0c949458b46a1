package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Time is where the time of some builds went, in seconds. For a step it counts from when the step was due, and for a service until it was ready.
type Time struct {
	// Builds counts those that have a timeline.
	Builds  int     `json:"builds"`
	Seconds float64 `json:"seconds"`
	Mean    float64 `json:"mean_seconds"`
	// Critical is the part of Seconds for which a stage's end has waited.
	Critical float64 `json:"critical_seconds"`
	Waits    Waits   `json:"waits"`
	// Trend is by how much passing builds have become slower within the period: 0.1 is a tenth. It is nil without two days to compare.
	Trend *float64 `json:"trend"`
	// Later is how long the passing builds of the period's later part took, and Expected how long they would have at the earlier part's pace.
	// Unlike a mean over several pipelines, these do not change with which of them was built more often.
	Later, Expected float64 `json:"-"`
}

// Waits has the seconds of each kind that took any, but for the steps' work.
type Waits map[timeline.Kind]float64

func (w *Waits) add(kind timeline.Kind, seconds float64) {
	if *w == nil {
		*w = Waits{}
	}
	(*w)[kind] += seconds
}

// Sum adds up in a fixed order, since that of a sum of floats shows in its result.
func (w Waits) Sum() (sum float64) {
	for kind := range timeline.Kinds {
		sum += w[kind]
	}
	return sum
}

// Kinds has the longest first.
func (w Waits) Kinds() []timeline.Kind {
	return slices.SortedFunc(maps.Keys(w), func(a, b timeline.Kind) int { return cmp.Or(cmp.Compare(w[b], w[a]), cmp.Compare(a, b)) })
}

// timeTally adds up the days of one pipeline or step, oldest first.
type timeTally struct {
	sum history.Times
	// passed has an entry for each day with a build that passed.
	passed []history.Pace
}

func (t *timeTally) add(day history.Times) {
	t.sum = t.sum.Plus(day)
	if day.Passed.Runs > 0 {
		t.passed = append(t.passed, day.Passed)
	}
}

func (t *timeTally) time() Time {
	out := Time{Builds: t.sum.Runs, Seconds: t.sum.Spent.Sum().Seconds(), Critical: t.sum.Critical.Seconds()}
	for _, kind := range t.sum.Spent.Waits() {
		out.Waits.add(kind, t.sum.Spent[kind].Seconds())
	}
	var earlier, later history.Pace
	for i, day := range t.passed {
		if i < len(t.passed)/2 {
			earlier = earlier.Plus(day)
		} else {
			later = later.Plus(day)
		}
	}
	if earlier.Runs > 0 {
		out.Later, out.Expected = later.Length.Seconds(), earlier.Length.Seconds()*float64(later.Runs)/float64(earlier.Runs)
	}
	return out
}

func (t *Time) add(other Time) {
	t.Builds, t.Seconds, t.Critical = t.Builds+other.Builds, t.Seconds+other.Seconds, t.Critical+other.Critical
	t.Later, t.Expected = t.Later+other.Later, t.Expected+other.Expected
	for kind, seconds := range other.Waits {
		t.Waits.add(kind, seconds)
	}
}

// finish derives the mean and the trend, once all is added up.
func (t *Time) finish() {
	t.Seconds, t.Critical, t.Mean = thousandths(t.Seconds), thousandths(t.Critical), thousandths(t.Seconds/float64(max(t.Builds, 1)))
	for kind, seconds := range t.Waits {
		t.Waits[kind] = thousandths(seconds)
	}
	if t.Waits == nil {
		t.Waits = Waits{}
	}
	if t.Expected > 0 {
		t.Trend = new((math.Round(1000*t.Later/t.Expected) - 1000) / 1000)
	}
}

func thousandths(n float64) float64 { return math.Round(n*1000) / 1000 }

// Duration writes seconds as people read them.
func Duration(seconds float64) string {
	if hours := seconds / time.Hour.Seconds(); hours >= 100 {
		return Number(hours) + "h"
	}
	return timeline.Format(time.Duration(seconds * float64(time.Second)))
}

// Change writes the Trend with its sign, or a dash.
func (t Time) Change() string {
	switch {
	case t.Trend == nil:
		return "-"
	case math.Abs(*t.Trend) < 0.005:
		return "0%"
	}
	return fmt.Sprintf("%+.0f%%", 100**t.Trend)
}

// Waiting writes the waits' share of the time.
func (t Time) Waiting() string { return Percent(t.Waits.Sum(), t.Seconds) }

// LongestWaits has those of at least a hundredth of the time, as in "20% for a node".
func (t Time) LongestWaits() (waits []string) {
	for _, kind := range t.Waits.Kinds() {
		if t.Waits[kind] >= t.Seconds/100 {
			waits = append(waits, Percent(t.Waits[kind], t.Seconds)+" for "+kind.Noun())
		}
	}
	return waits
}

// sentence sums the time up for a terminal.
func (t Time) sentence() string {
	said := fmt.Sprintf("Builds took %s in all and %s each", Duration(t.Seconds), Duration(t.Mean))
	if t.Trend != nil {
		said += " (trend " + t.Change() + ")"
	}
	if waits := t.LongestWaits(); len(waits) > 0 {
		said += ". They waited " + t.Waiting() + " of that: " + strings.Join(waits, ", ")
	}
	return said + "."
}
