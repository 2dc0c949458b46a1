package history

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Pace sums how long some runs took.
type Pace struct {
	Runs   int
	Length time.Duration
}

// Plus adds runs.
func (p Pace) Plus(other Pace) Pace {
	return Pace{Runs: p.Runs + other.Runs, Length: p.Length + other.Length}
}

// Mean is the length of a run, or 0 if there is none.
func (p Pace) Mean() time.Duration { return p.Length / time.Duration(max(p.Runs, 1)) }

// StageTimes sums where the time of a day's stages went. It lacks those that were added before format 3.
type StageTimes struct {
	Runs int
	// Spent adds up their critical paths.
	Spent timeline.Totals
	// Passed has those that passed, as only they can be compared from day to day.
	Passed Pace
}

// StepTimes is StageTimes for a step.
type StepTimes struct {
	Runs int
	StepWaits
	Passed Pace
}

// StepWaits is what a stage's timeline says of a step.
type StepWaits struct {
	// ToStart lasts from when the step was due until it ran, and for a service until it was ready. ForCPU is a part of its own time.
	ToStart, ForCPU time.Duration
	// Critical is how long the stage's end has waited for the step.
	Critical time.Duration
}

// Plus adds wait by wait.
func (w StepWaits) Plus(other StepWaits) StepWaits {
	return StepWaits{ToStart: w.ToStart + other.ToStart, ForCPU: w.ForCPU + other.ForCPU, Critical: w.Critical + other.Critical}
}

func (t *StageTimes) add(stage Stage) {
	if stage.Spent.Sum() <= 0 {
		return
	}
	var spent timeline.Totals
	for kind, length := range stage.Spent {
		spent[kind] = boundedTime(length)
	}
	t.Runs, t.Spent = t.Runs+1, t.Spent.Plus(spent)
	if stage.Reason == Passed {
		t.Passed = t.Passed.Plus(Pace{Runs: 1, Length: spent.Sum()})
	}
}

func (t *StepTimes) add(step Step) {
	t.Runs++
	t.StepWaits = t.Plus(StepWaits{ToStart: boundedTime(step.Waits.ToStart), ForCPU: boundedTime(step.Waits.ForCPU), Critical: boundedTime(step.Waits.Critical)})
	if step.Reason == Passed {
		t.Passed = t.Passed.Plus(Pace{Runs: 1, Length: boundedTime(step.Elapsed)})
	}
}

func boundedTime(d time.Duration) time.Duration {
	return min(max(d, 0), maxRunTime).Truncate(time.Millisecond)
}

func (c *codec) stageTimes(t *StageTimes) {
	number(c, &t.Runs, maxCount)
	if t.Runs == 0 {
		return
	}
	for kind := range t.Spent {
		c.duration(&t.Spent[kind], maxTime/time.Duration(timeline.Kinds))
	}
	c.pace(&t.Passed)
}

func (c *codec) stepTimes(t *StepTimes) {
	number(c, &t.Runs, maxCount)
	if t.Runs == 0 {
		return
	}
	for _, length := range [...]*time.Duration{&t.ToStart, &t.ForCPU, &t.Critical} {
		c.duration(length, maxTime)
	}
	c.pace(&t.Passed)
}

func (c *codec) pace(p *Pace) {
	number(c, &p.Runs, maxCount)
	c.duration(&p.Length, maxTime)
}
