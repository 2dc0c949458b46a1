package history

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Times sums where the time of some runs went, of a pipeline or of a step. It lacks those that were added before format 3.
type Times struct {
	Runs int
	// Spent is as in Stage and Step, and Critical as in Step.
	Spent    timeline.Totals
	Critical time.Duration
	// Passed has the runs that passed, as only they can be compared from day to day.
	Passed Pace
}

// Pace sums how long some runs took.
type Pace struct {
	Runs   int
	Length time.Duration
}

// Plus adds runs.
func (t Times) Plus(other Times) Times {
	return Times{Runs: t.Runs + other.Runs, Spent: t.Spent.Plus(other.Spent), Critical: t.Critical + other.Critical, Passed: t.Passed.Plus(other.Passed)}
}

// Plus adds runs.
func (p Pace) Plus(other Pace) Pace {
	return Pace{Runs: p.Runs + other.Runs, Length: p.Length + other.Length}
}

// timesOf gives those of one run, which are zero if it has no timeline.
func timesOf(spent timeline.Totals, critical time.Duration, reason string) Times {
	bounded := func(d time.Duration) time.Duration { return min(max(d, 0), maxRunTime).Truncate(time.Millisecond) }
	t := Times{Runs: 1, Critical: bounded(critical)}
	for kind, length := range spent {
		t.Spent[kind] = bounded(length)
	}
	if t.Spent.Sum() == 0 {
		return Times{}
	}
	if reason == Passed {
		t.Passed = Pace{Runs: 1, Length: t.Spent.Sum()}
	}
	return t
}

// times has a bit for each kind, and a figure only for those that took any time.
func (c *codec) times(t *Times) {
	number(c, &t.Runs, maxCount)
	if t.Runs == 0 {
		return
	}
	var kinds int64
	for kind, length := range t.Spent {
		if length > 0 {
			kinds |= 1 << kind
		}
	}
	kinds = c.pass(kinds, 1<<timeline.Kinds-1)
	for kind := range t.Spent {
		if kinds&(1<<kind) != 0 {
			c.duration(&t.Spent[kind], maxDayTime)
		}
	}
	c.duration(&t.Critical, maxDayTime)
	number(c, &t.Passed.Runs, maxCount)
	c.duration(&t.Passed.Length, maxDayTime)
}

// maxDayTime is 4,000 stages of an hour. Even so, all kinds of all of a pipeline's days add up to a Duration.
const maxDayTime = 4000 * time.Hour
