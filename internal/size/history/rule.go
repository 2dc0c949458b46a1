package history

import (
	"math"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// The rule: a step is given the most that it needed in its last 100 runs, plus 8%, plus 50%
// divided by the number of those runs. A run and all before it are forgotten sooner once
// the latest 20 have all needed a third less, or the latest 5 if it is 30 days old.
const (
	window                     = 100
	steadyMargin, earlyMargin  = 0.08, 0.5
	lighter                    = 2.0 / 3
	lighterRuns                = 20
	lighterRunsIfOld, oldAfter = 5, 30

	// A kill says only that the need is above a size. The next build gets this many times that.
	afterKill = 1.5
	// An eviction may be the node's fault, and tell only the size that the last one
	// led to. After this many kills, a further raise needs evidence.
	mostRaises = 3

	// mostBytes bounds every figure of memory or disk, and mostCPU every measured one of CPU.
	mostBytes = quantity.TiB
	mostCPU   = 1_000_000
	// mostLearnedCPU is low because a compiler takes all the cores that it finds. A step still uses more where they are idle.
	mostLearnedCPU = 2000
	cpuUnit        = 10
	// A step that is shorter than this gains too little from a whole core to hold one, so its need is spread over this time.
	shortStep = 10 * time.Second

	mostPeaks = 12
)

// day counts days since 1970, in UTC.
type day int

const dayLength = 24 * time.Hour

func dayOf(t time.Time) day { return day(t.Unix() / int64(dayLength/time.Second)) }

// peak is a run that needed more than any after it. No other run can ever be the window's highest.
type peak struct {
	size int64
	// age counts the runs that have passed since.
	age int
	day day
}

// series is a window of runs. Its peaks go from the oldest, which is the highest, to the newest.
type series struct {
	runs  int
	peaks []peak
}

// highest gives the most that one of the latest runs needed, or 0.
func (s series) highest(latest int) int64 {
	for _, p := range s.peaks {
		if p.age < latest {
			return p.size
		}
	}
	return 0
}

// raise notes a need without counting a run, so it cannot lower anything. A size of 0 is none.
func (s *series) raise(size int64, today day) {
	if size <= 0 {
		return
	}
	s.peaks = append(slices.DeleteFunc(s.peaks, func(p peak) bool { return p.size <= size }), peak{size: size, day: today})
	if len(s.peaks) > mostPeaks {
		s.mergeClosest()
	}
}

// mergeClosest lets a peak stand in for the next, which errs on the high side. It picks the two that cover the fewest runs.
func (s *series) mergeClosest() {
	covered := func(i int) int { return s.peaks[i-2].age - s.peaks[i].age }
	closest := 2
	for i := 3; i < len(s.peaks); i++ {
		if covered(i) < covered(closest) {
			closest = i
		}
	}
	s.peaks[closest].size = s.peaks[closest-1].size
	s.peaks = slices.Delete(s.peaks, closest-1, closest)
}

// pass counts a run that passed. Nothing else ages the others.
func (s *series) pass(size int64, today day) {
	s.runs = min(s.runs+1, window)
	s.age(size, today)
}

// age is pass for a run that does not narrow the margin.
func (s *series) age(size int64, today day) {
	for i := range s.peaks {
		s.peaks[i].age++
	}
	s.raise(size, today)
	recent, veryRecent := float64(s.highest(lighterRuns)), float64(s.highest(lighterRunsIfOld))
	s.peaks = slices.DeleteFunc(s.peaks, func(p peak) bool {
		less := float64(p.size) * lighter
		return p.age >= window || recent <= less && p.age >= lighterRuns || veryRecent <= less && p.age >= lighterRunsIfOld && today-p.day >= oldAfter
	})
}

func (s series) withMargin() float64 {
	return float64(s.highest(window)) * (1 + steadyMargin + earlyMargin/float64(max(s.runs, 1)))
}

// reading is one run's figure for one resource. A size of 0 was not measured.
type reading struct {
	size            int64
	passed, atLeast bool
	day             day
}

// gauge is the need for one resource. It keeps figures that may be too low apart,
// so that they age only each other, and never one that was measured in full.
type gauge struct{ exact, atLeast series }

func (g *gauge) note(r reading) {
	switch {
	case r.size <= 0 && r.passed:
		// A plugin is measured only in a run that is long enough, which may be a freak.
		g.atLeast.age(0, r.day)
	case r.size <= 0:
	case !r.passed:
		g.atLeast.raise(r.size, r.day)
	case r.atLeast:
		g.atLeast.pass(r.size, r.day)
	default:
		g.exact.pass(r.size, r.day)
		g.atLeast.pass(0, r.day)
	}
}

// cpu has no margin, as a step that needs more is only slower.
func (g gauge) cpu() int64 {
	return roundUp(float64(max(g.exact.highest(window), g.atLeast.highest(window))), cpuUnit, mostLearnedCPU)
}

// space is the need for memory or disk, the lack of which kills a step.
type space struct {
	gauge
	kills series
	// raises counts the kills since there was last none to remember.
	raises int
}

// note takes the size at which the run was killed, or 0, and its limit, or 0.
func (s *space) note(r reading, tooSmall, limit int64) {
	if limit > 0 {
		r.size, tooSmall = min(r.size, limit), min(tooSmall, limit)
	}
	r.size, tooSmall, r.passed = min(r.size, mostBytes), min(tooSmall, mostBytes), r.passed && tooSmall <= 0
	s.gauge.note(r)
	switch {
	case tooSmall > 0:
		if s.raises >= mostRaises && tooSmall != limit {
			tooSmall = min(tooSmall, max(s.kills.highest(window), r.size))
		}
		s.kills.raise(tooSmall, r.day)
		s.raises = min(s.raises+1, mostRaises)
	case r.passed:
		s.kills.pass(0, r.day)
	}
	if len(s.kills.peaks) == 0 {
		s.kills, s.raises = series{}, 0
	}
}

func (s space) bytes() int64 {
	return roundUp(max(s.exact.withMargin(), s.atLeast.withMargin(), float64(s.kills.highest(window))*afterKill), quantity.MiB, mostBytes)
}

func roundUp(size float64, unit, most int64) int64 {
	return int64(math.Ceil(min(size, float64(most))/float64(unit))) * unit
}
